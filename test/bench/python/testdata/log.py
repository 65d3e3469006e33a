"""log.py jgm|wandb CALLS: logs five floats CALLS times, and prints the caller's seconds."""

import random
import sys
import time

tool, calls = sys.argv[1], int(sys.argv[2])
if tool == "wandb":
    import wandb

    log = wandb.init(mode="offline").log
else:
    from jobgpumonitor import log

rows = [
    {name: random.random() for name in ("loss", "acc", "lr", "grad", "ppl")} for _ in range(500)
]
start = time.thread_time()
for step in range(calls):
    log(rows[step % 500], step=step)
print(time.thread_time() - start)
if tool == "wandb":
    wandb.finish()
