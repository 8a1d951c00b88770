"""A DistributedDataParallel script that takes its rank from torchrun, or else from Slurm."""

import os

import torch
import torch.distributed as dist
from torch import nn

rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
local_rank = int(os.environ.get("LOCAL_RANK") or os.environ["SLURM_LOCALID"])
world_size = int(os.environ["WORLD_SIZE"])

device = torch.device(f"cuda:{local_rank}" if torch.cuda.is_available() else "cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo", rank=rank, world_size=world_size)
print(f"rank {rank} of {world_size} is ready\n", end="")  # one write, so that ranks' lines stay apart

torch.manual_seed(rank)
model = nn.parallel.DistributedDataParallel(nn.Linear(16, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(1, 21):
    inputs = torch.randn(64, 16, device=device)
    loss = nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank == 0:
        print(f"step {step} loss {loss.item():.5f}\n", end="")

del model  # It would keep gloo's threads alive, and one that runs while Python exits can abort the process.
dist.destroy_process_group()
