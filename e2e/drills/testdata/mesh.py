"""Trains on a mesh: tensor parallel in pairs of ranks, and FSDP2 across the pairs."""

import loop
import torch.distributed as dist
import workload
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from workload import options


def main():
    mesh = init_device_mesh("cpu", (dist.get_world_size() // 2, 2), mesh_dim_names=("dp", "tp"))
    model = workload.Model()
    for block in model.blocks.values():
        parallelize_module(block, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])

    batches = workload.loader(options.steps * options.accumulate, mesh["dp"].get_local_rank(), mesh["dp"].size())
    for step, loss in loop.train(model, batches):
        loop.after_step(step, loss, model)


loop.run(main)
