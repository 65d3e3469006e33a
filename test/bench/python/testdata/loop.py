"""Prints the seconds that a CPU-bound loop takes."""

import time

from tqdm import trange

from jobgpumonitor import log

start = time.perf_counter()
bar = trange(150)
for step in bar:
    loss = sum(i * i % 7 for i in range(200_000)) / (step + 1)
    bar.set_postfix(loss=loss, refresh=False)
    log(loss=loss, acc=1 / loss, lr=0.1, grad=loss / 3, ppl=loss / 7, step=step)
print(time.perf_counter() - start)
