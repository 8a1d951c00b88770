"""Trains with torch.distributed.pipelining. Ranks beyond the stages form replicas of the pipeline."""

import loop
import torch
import torch.distributed as dist
import workload
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from workload import options


def main():
    stages = options.stages
    mesh = init_device_mesh("cpu", (dist.get_world_size() // stages, stages), mesh_dim_names=("dp", "pp"))
    place = mesh["pp"].get_local_rank()
    is_last = place == stages - 1
    numbers = range(place * workload.BLOCKS // stages, (place + 1) * workload.BLOCKS // stages)
    # The last stage works longer, as one with a language model's head does.
    model = workload.Model(numbers, cost=1.5 if is_last else 1.0)
    stage = PipelineStage(model, place, stages, torch.device("cpu"), group=mesh["pp"].get_group())
    schedule = Schedule1F1B(stage, n_microbatches=stages, loss_fn=workload.loss_of)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    batches = workload.loader(options.steps, mesh["dp"].get_local_rank(), mesh["dp"].size())
    for step, (inputs, targets) in enumerate(batches, 1):
        losses = []
        if place == 0:
            schedule.step(inputs)
        elif is_last:
            schedule.step(target=targets, losses=losses)
        else:
            schedule.step()
        if mesh["dp"].size() > 1:
            average_gradients(model, mesh["dp"].get_group())
        optimizer.step()
        optimizer.zero_grad()
        loop.after_step(step, sum(losses, torch.zeros(())).detach())
        if workload.is_due(step, options.save_every):
            torch.save(model.state_dict(), f"stage-{dist.get_rank()}.pt")


def average_gradients(model, group):
    gradients = [parameter.grad for parameter in model.parameters()]
    flat = torch.cat([gradient.flatten() for gradient in gradients]) / group.size()
    dist.all_reduce(flat, group=group)
    for gradient, mean in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
        gradient.copy_(mean.view_as(gradient))


loop.run(main)
