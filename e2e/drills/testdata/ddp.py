"""Trains with DistributedDataParallel."""

import loop
import torch
import torch.distributed as dist
import workload
from workload import options


def main():
    rank = dist.get_rank()
    model = torch.nn.parallel.DistributedDataParallel(workload.Model())

    def clip():
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)

    batches = workload.loader(options.steps * options.accumulate, rank, dist.get_world_size())
    for step, loss in loop.train(model, batches, model.no_sync, clip):
        loop.after_step(step, loss, model)

    if options.uneven and options.accumulate == 1:
        with model.join():
            for _ in loop.train(model, workload.loader(5 + 10 * rank)):
                pass


loop.run(main)
