"""Forks a rank, which takes a step on batches from a forked and a spawned data loader."""

import multiprocessing
import os
import time

import torch
import torch.distributed as dist


class Slow(torch.utils.data.Dataset):
    """Gives a loader's probe time to report, if it has one."""

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> int:
        time.sleep(1.2)
        return os.getpid()


def train() -> None:
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    weight = torch.nn.Parameter(torch.ones(1))
    weight.sum().backward()
    torch.optim.SGD([weight], lr=0.1).step()
    loaders = [
        iter(torch.utils.data.DataLoader(Slow(), num_workers=1, multiprocessing_context=context))
        for context in ("fork", "spawn")
    ]
    print(os.getpid(), *(int(pid) for loader in loaders for pid in loader))


if __name__ == "__main__":
    rank = multiprocessing.get_context("fork").Process(target=train)
    rank.start()
    rank.join()
