"""A fire drill: ordinary DistributedDataParallel training, with a fault on one rank. It knows nothing of Ringside.

    ringside submit examples/ddp/hang.yaml      # or slow.yaml, or nan.yaml
"""

import argparse
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

STEP_SECONDS = 0.1

parser = argparse.ArgumentParser()
parser.add_argument("fault", choices=["hang", "slow", "nan", "none"])
parser.add_argument("--rank", type=int, default=1, help="the rank that has the fault")
parser.add_argument("--at", type=int, default=30, help="the step at which it begins")
parser.add_argument("--steps", type=int, default=300)
options = parser.parse_args()

device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
if not 0 <= options.rank < dist.get_world_size():
    parser.error(f"there is no rank {options.rank}; use 0 to {dist.get_world_size() - 1}")
fault = options.fault if dist.get_rank() == options.rank else "none"


def next_batch(step: int) -> torch.Tensor:
    inputs = torch.randn(64, 16, device=device)
    if fault == "hang" and step == options.at:
        while not Path("resume").exists():
            time.sleep(0.1)
    if fault == "nan" and step == options.at:
        inputs[0, 0] = float("nan")
    return inputs


def compute(step: int) -> None:
    """Takes the time of a larger model, and none of the CPU."""
    is_slow = fault == "slow" and step >= options.at
    time.sleep(2 * STEP_SECONDS if is_slow else STEP_SECONDS)


torch.manual_seed(0)
teacher = nn.Linear(16, 1).to(device).requires_grad_(False)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 1)).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

torch.manual_seed(1 + dist.get_rank())
for step in range(1, options.steps + 1):
    inputs = next_batch(step)
    loss = nn.functional.mse_loss(model(inputs), teacher(inputs))
    compute(step)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.5f}")
del model  # It would keep gloo's threads alive, and one that runs while Python exits can abort the process.
dist.destroy_process_group()
