"""Two ranks with no RANK variable. The DataLoader of the second meets a bad sample."""

import numpy
import torch
import torch.distributed as dist

import jobgpumonitor


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        raise OSError("truncated image")


def train(rank):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    loss = torch.ones(1, requires_grad=True) * 2
    jobgpumonitor.log(rank=rank, torch=loss, numpy=numpy.float32(0.5), vector=torch.ones(2))
    dist.barrier()
    if rank == 1:
        list(torch.utils.data.DataLoader(Images(), num_workers=1, multiprocessing_context="fork"))
    dist.barrier()


torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
