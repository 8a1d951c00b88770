"""The DDP script of healing.py. It knows nothing of its launcher, and saves to a relative path.

After each forward pass it waits for a service that stands in for its accelerator, so that a step takes time but no CPU.
Rank 0 keeps a log of when each step began and ended, and ends it with a digest of the weights.
"""

import argparse
import hashlib
import json
import os
import socket
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

CHECKPOINT = Path("checkpoint.pt")

parser = argparse.ArgumentParser()
parser.add_argument("--device", required=True, help="the socket of the accelerator's stand-in")
parser.add_argument("--log", type=Path, required=True)
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--save-every", type=int, required=True)
parser.add_argument("--timeout", type=int, default=1800, help="of collectives, in seconds; the default is gloo's")
options = parser.parse_args()

dist.init_process_group("gloo", timeout=timedelta(seconds=options.timeout))
rank = dist.get_rank()
torch.manual_seed(0)
teacher = nn.Linear(16, 1).requires_grad_(False)
# DDP reorders its buckets after a process's first step unless it looks for unused parameters,
# and a sum in another order would give a resumed run other bits.
network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))
model = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
service = socket.socket(socket.AF_UNIX)
service.connect(options.device)
device = service.makefile("rw")


def wait_for_device(step: int) -> None:
    print(rank, step, file=device, flush=True)
    device.readline()


def log(**record: object) -> None:
    with options.log.open("a") as file:
        print(json.dumps(record), file=file)


done = 0
if CHECKPOINT.exists():
    done, weights, momentum = torch.load(CHECKPOINT)
    model.load_state_dict(weights)
    optimizer.load_state_dict(momentum)

for step in range(done + 1, options.steps + 1):
    began = time.time()
    inputs = torch.randn(64, 16, generator=torch.Generator().manual_seed(step * dist.get_world_size() + rank))
    loss = nn.functional.mse_loss(model(inputs), teacher(inputs))
    wait_for_device(step)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if rank != 0:
        continue
    if step % options.save_every == 0:
        torch.save((step, model.state_dict(), optimizer.state_dict()), f"{CHECKPOINT}.new")
        os.replace(f"{CHECKPOINT}.new", CHECKPOINT)
    print(f"step {step} loss {loss.item():.5f}")
    log(step=step, began=began, ended=time.time())

if rank == 0:
    values = nn.utils.parameters_to_vector(model.parameters()).tolist()
    log(weights=hashlib.sha256(repr(values).encode()).hexdigest())
del model  # It would keep gloo's threads alive, and one that runs while Python exits can abort the process.
dist.destroy_process_group()
