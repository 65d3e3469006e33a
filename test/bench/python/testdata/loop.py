"""Runs a CPU-bound loop, and prints four times in seconds.

They are its wall time, the CPU time of its computation, that of its reporting,
and that of the parent process meanwhile.
"""

import os
import time
from pathlib import Path

from tqdm import trange

from jobgpumonitor import log


def parent_time():
    threads = Path(f"/proc/{os.getppid()}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


parent, computing = parent_time(), 0
start, cpu = time.perf_counter(), time.thread_time()
bar = trange(150)
for step in bar:
    computing -= time.thread_time()
    loss = sum(i * i % 7 for i in range(200_000)) / (step + 1)
    computing += time.thread_time()
    bar.set_postfix(loss=loss, refresh=False)
    log(loss=loss, acc=1 / loss, lr=0.1, grad=loss / 3, ppl=loss / 7, step=step)
reporting = time.thread_time() - cpu - computing
print(time.perf_counter() - start, computing, reporting, parent_time() - parent)
