"""Trains a small classifier with PyTorch, on one process or several, with or without GPUs.

    jgm run -- python examples/train.py
    jgm run -- torchrun --nproc-per-node 2 examples/train.py

jgm sees the bar, its loss and any crash with no help. The lines that name
jobgpumonitor add stages and the accuracy.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from tqdm import tqdm

import jobgpumonitor


def spirals(points: int, seed: int) -> TensorDataset:
    """Return points on three noisy spirals, each with the number of its spiral."""
    random = torch.Generator().manual_seed(seed)
    arm = torch.randint(3, (points,), generator=random)
    radius = torch.rand(points, generator=random)
    angle = 2.1 * arm + 5 * radius + 0.2 * torch.randn(points, generator=random)
    return TensorDataset(radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1), arm)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small classifier.")
    parser.add_argument("--epochs", type=int, default=20)
    epochs = parser.parse_args().epochs

    gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu")
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        dist.init_process_group("nccl" if gpu else "gloo")

    with jobgpumonitor.stage("prepare"):
        data = spirals(4096, seed=1)
        sampler = DistributedSampler(data, num_replicas=ranks, rank=rank)
        batches = DataLoader(data, batch_size=128, sampler=sampler)
        test_points, test_arms = (t.to(device) for t in spirals(1024, seed=2).tensors)
        layers = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3)]
        net = nn.Sequential(*layers).to(device)
        model = nn.parallel.DistributedDataParallel(net) if ranks > 1 else net
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    step = 0
    with jobgpumonitor.stage("train"), tqdm(total=epochs * len(batches), disable=rank > 0) as bar:
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            bar.set_description(f"epoch {epoch + 1}")
            for points, arms in batches:
                loss = nn.functional.cross_entropy(model(points.to(device)), arms.to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                step += 1
                bar.set_postfix(loss=loss.item(), refresh=False)
                bar.update()
            with torch.no_grad():
                accuracy = (net(test_points).argmax(dim=1) == test_arms).float().mean()
            jobgpumonitor.log(accuracy=accuracy, step=step)

    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
