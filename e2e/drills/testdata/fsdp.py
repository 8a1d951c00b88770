"""Trains with FSDP2."""

import loop
import torch
import torch.distributed as dist
import workload
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from workload import options


def main():
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    model = workload.Model()
    for block in model.blocks.values():
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)

    def clip():
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)

    batches = workload.loader(options.steps * options.accumulate, dist.get_rank(), dist.get_world_size())
    for step, loss in loop.train(model, batches, before_step=clip):
        loop.after_step(step, loss, model)


loop.run(main)
