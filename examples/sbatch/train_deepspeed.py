"""A training loop under DeepSpeed, with the optimizer's state sharded."""

import os

import deepspeed
import torch
import torch.distributed as dist
from torch import nn

os.environ["RANK"] = os.environ["SLURM_PROCID"]
os.environ["LOCAL_RANK"] = os.environ["SLURM_LOCALID"]
os.environ["WORLD_SIZE"] = os.environ["SLURM_NTASKS"]
deepspeed.init_distributed("nccl" if torch.cuda.is_available() else "gloo")

torch.manual_seed(0)
model = nn.Linear(16, 1)
engine, _, _, _ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(model.parameters(), lr=0.1),
    config={"train_micro_batch_size_per_gpu": 64, "zero_optimization": {"stage": 1, "reduce_bucket_size": 1024}},
)
print(f"rank {engine.global_rank} of {engine.world_size} is ready", flush=True)

torch.manual_seed(1 + engine.global_rank)
for step in range(1, 21):
    inputs = torch.randn(64, 16, device=engine.device)
    loss = nn.functional.mse_loss(engine(inputs), inputs.sum(1, keepdim=True))
    engine.backward(loss)
    engine.step()
    if engine.global_rank == 0:
        print(f"step {step} loss {loss.item():.5f}", flush=True)

dist.destroy_process_group()
