"""An ordinary DistributedDataParallel script, which knows nothing of Ringside.

    ringside run --nodes 2 --workdir examples/ddp -- python train.py
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--checkpoint", type=Path, help="a file on shared storage, to save to and to resume from")
parser.add_argument("--crash-at", type=int, help="rank 1 fails at this step, unless the run has resumed")
options = parser.parse_args()

device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
torch.manual_seed(0)
teacher = nn.Linear(16, 1).to(device).requires_grad_(False)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 1)).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

done = 0
if options.checkpoint and options.checkpoint.exists():
    done, weights = torch.load(options.checkpoint, map_location=device)
    model.load_state_dict(weights)

torch.manual_seed(1 + dist.get_rank())
for step in range(done + 1, options.steps + 1):
    if step == options.crash_at and done == 0 and dist.get_rank() == 1:
        raise ValueError("a bad batch")
    inputs = torch.randn(64, 16, device=device)
    loss = nn.functional.mse_loss(model(inputs), teacher(inputs))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.5f}\n", end="")  # one write, so that ranks' lines stay apart
    if options.checkpoint and step % 10 == 0 and dist.get_rank() == 0:
        torch.save((step, model.state_dict()), f"{options.checkpoint}.new")
        os.replace(f"{options.checkpoint}.new", options.checkpoint)
del model  # It would keep gloo's threads alive, and one that runs while Python exits can abort the process.
dist.destroy_process_group()
