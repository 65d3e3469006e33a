"""Two ranks train together until rank 1 fails in the way that the first argument names.

With a second argument it starts both ranks itself; otherwise a launcher has.
"""

import ctypes
import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def load_batch(rank, step, how):
    if rank == 1 and step == 3:
        if how == "raise":
            raise ValueError("corrupt sample")
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if how == "segfault":
            ctypes.string_at(0)
        time.sleep(600)
    return torch.ones(4, 8)


def train(rank, how):
    dist.init_process_group(
        "gloo", init_method=f"file://{os.getcwd()}/meet", rank=rank, world_size=2
    )
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    for step in range(10):
        loss = model(load_batch(rank, step, how)).sum()
        loss.backward()
        print(f"rank {rank} step {step}", flush=True)


if len(sys.argv) > 2:
    torch.multiprocessing.start_processes(train, (sys.argv[1],), nprocs=2, start_method="fork")
else:
    train(int(os.environ.get("RANK") or os.environ["SLURM_PROCID"]), sys.argv[1])
