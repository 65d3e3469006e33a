"""loop.py STEPS: does a fixed computation in that many steps, and prints three CPU times.

They are the seconds of the computation, of its reporting, and of the parent
process meanwhile.
"""

import os
import sys
import time
from pathlib import Path

from tqdm import trange

from jobgpumonitor import log


def parent_time():
    threads = Path(f"/proc/{os.getppid()}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


parent, computing = parent_time(), 0
steps, cpu = int(sys.argv[1]), time.thread_time()
bar = trange(steps)
for step in bar:
    computing -= time.thread_time()
    loss = sum(i * i % 7 for i in range(100_000_000 // steps)) / (step + 1)
    computing += time.thread_time()
    bar.set_postfix(loss=loss, refresh=False)
    log(loss=loss, acc=1 / loss, lr=0.1, grad=loss / 3, ppl=loss / 7, step=step)
reporting = time.thread_time() - cpu - computing
print(computing, reporting, parent_time() - parent)
