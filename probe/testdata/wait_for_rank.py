"""Four ranks train in several ways, in each of which rank 2 is late. Rank 0 prints each one's last step.

Then they train under DDP, with rank 2 30% slower and rank 0 logging after each step, until the file in argv[1] exists.
"""

import gc
import os
import sys
import time

import torch
import torch.distributed as dist
import torch.utils.data
from torch import nn

DistributedDataParallel = nn.parallel.DistributedDataParallel
if torch.__version__.startswith("1.1."):
    DistributedDataParallel = nn.parallel.DistributedDataParallelCPU

STEPS = 5
LATE_SECONDS = 0.1

dist.init_process_group("gloo", init_method=f"file://{sys.argv[1]}.store", rank=int(os.environ["RANK"]), world_size=4)
RANK = dist.get_rank()


def be_late():
    if RANK == 2:
        time.sleep(LATE_SECONDS)


def layers(*more):
    return nn.Sequential(nn.Linear(8, 16), nn.Linear(16, 8), *more)


def train(model, passes=None, batches=None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in batches or torch.ones(STEPS, 4, 8).unbind():
        if batches is None:
            be_late()
        if passes is None:
            model(batch).sum().backward()
        else:
            passes(batch)
        optimizer.step()


def ddp():
    train(DistributedDataParallel(layers()))


def ddp_with_buffers():
    """The others wait in the broadcast, since it comes from the late rank."""
    model = DistributedDataParallel(layers(nn.BatchNorm1d(8)))
    model._sync_module_buffers = lambda rank: type(model)._sync_module_buffers(model, 2)
    train(model)


def ddp_with_late_data():
    def collate(samples):
        be_late()
        return torch.stack(samples)

    batches = torch.utils.data.DataLoader(torch.ones(STEPS, 8), collate_fn=collate)
    train(DistributedDataParallel(layers()), batches=batches)


def plain_calls():
    model = layers()

    def passes(batch):
        model(batch).sum().backward()
        dist.all_reduce(torch.ones(100), async_op=True).wait()
        dist.all_gather([torch.ones(10) for _ in range(4)], torch.ones(10))

    train(model, passes)


def fsdp():
    from torch.distributed.fsdp import fully_shard

    train(fully_shard(layers(), mesh=dist.init_device_mesh("cpu", (4,))))


def tensor_parallel():
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    plan = {"0": ColwiseParallel(), "1": RowwiseParallel()}
    train(parallelize_module(layers(), dist.init_device_mesh("cpu", (4,)), plan))


def pipeline():
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    model = layers()
    stage = PipelineStage(model, RANK, 4, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)

    def passes(batch):
        schedule.step(*([batch] if RANK == 0 else []), target=batch if RANK == 3 else None)
        dist.barrier()

    train(model, passes)


class Slow(nn.Linear):
    def forward(self, x):
        time.sleep(0.13 if RANK == 2 else 0.1)
        return super().forward(x)


def straggle():
    model = DistributedDataParallel(Slow(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    stop = torch.zeros(1)
    while not stop:
        model(torch.ones(4, 8)).sum().backward()
        optimizer.step()
        stop[0] = os.path.exists(sys.argv[1])
        dist.all_reduce(stop)
        if RANK == 0:
            time.sleep(0.02)


cases = [ddp, ddp_with_late_data, plain_calls]
if hasattr(dist, "init_device_mesh"):
    cases += [ddp_with_buffers, fsdp, tensor_parallel, pipeline]
for number, case in enumerate(cases, 1):
    case()
    gc.collect()
    gc.freeze()
    if RANK == 0:
        print(case.__name__, number * STEPS, flush=True)
straggle()
gc.unfreeze()
gc.collect()  # A model keeps gloo's threads alive.
dist.destroy_process_group()
