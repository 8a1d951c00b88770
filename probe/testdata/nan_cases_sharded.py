"""The cases of plant_nans.py for FSDP2, tensor parallelism and pipelines."""

import contextlib
import math

import torch
import torch.distributed as dist
from nan_trials import (
    LR,
    VERSION,
    Block,
    Model,
    accumulate,
    case,
    clip,
    replace_nans,
    skip_by_norm,
    train,
    trial,
)
from ringside_probe import steps
from torch import nn

if VERSION >= (2, 6):
    from torch.distributed import pipelining
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


@case(4, since=(2, 6))
def fsdp_skips_by_norm_then_gradient():
    skip_by_norm(sharded(), "gradient")


@case(4, since=(2, 6))
def fsdp_replaces_nans_then_gradient():
    replace_nans(sharded(), "gradient")


def sharded():
    model = Model()
    for block in model.blocks:
        fully_shard(block)
    return fully_shard(model)


@case(4, since=(2, 6))
def fsdp_gradient_clipped():
    model = sharded()
    train(model, "gradient", clip(model))


@case(4, since=(2, 6))
def fsdp_batch():
    train(sharded(), "batch")


@case(4, since=(2, 6))
def fsdp_accumulation():
    accumulate(sharded(), "gradient", contextlib.nullcontext)


@case(4, since=(2, 6))
def fsdp_series():
    model = sharded()

    def expect():
        trial.expect()
        if steps.current % 10 == 0:
            local = torch.cat([parameter.grad.to_local().flatten() for parameter in model.parameters()])
            trial.own[steps.current] = {"local_grad_norm": local.norm().item()}
        clip(model)()

    train(model, None, expect, count=10)


@case(4, since=(2, 6))
def fsdp_series_summed_by_the_script():
    model = sharded()

    def clip_by_sum():
        parameters = list(model.parameters())
        total = nn.utils.get_total_norm([parameter.grad for parameter in parameters]).full_tensor()
        trial.expect(grad_norm=total.item(), nonfinite_grads=0)
        nn.utils.clip_grads_with_norm_(parameters, 0.01, total)

    train(model, None, clip_by_sum)


def on_mesh():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = Model()
    for block in model.blocks:
        parallelize_module(block, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return fully_shard(model, mesh=mesh["dp"])


@case(4, since=(2, 6))
def mesh_gradient():
    train(on_mesh(), "gradient")


@case(4, since=(2, 6))
def mesh_batch():
    train(on_mesh(), "batch")


@case(4, since=(2, 6))
def mesh_loss():
    train(on_mesh(), "loss")


@case(4, since=(2, 6))
def mesh_activation():
    train(on_mesh(), "activation")


class MaskedBlock(Block):
    """The first stage makes two attention masks, and the others pass them on. One requires gradients."""

    def forward(self, x, mask=None, leaf=None):
        if mask is None:
            mask = torch.tensor([[0, -math.inf, torch.finfo().min, torch.finfo().min]])
            leaf = mask.clone().requires_grad_()
        y = super().forward(x) * (mask + leaf).softmax(-1)[0, 0]
        return y if trial.rank == 3 else (y, mask, leaf)


def train_pipeline(fault, schedule, loops=1, kind=Block):
    """The culprit is a stage in the middle."""
    trial.fault = fault
    blocks = nn.ModuleDict({f"stage{trial.rank + 4 * loop}": kind(loop == 0) for loop in range(loops)})
    example = torch.zeros(1, 8, requires_grad=True)
    passed = (example, torch.zeros(1, 4), torch.zeros(1, 4, requires_grad=True)) if kind is MaskedBlock else example
    examples = (example if trial.rank == 0 else passed, example if trial.rank == 3 else passed)
    stages = [
        pipelining.PipelineStage(block, int(name[5:]), 4 * loops, torch.device("cpu"), *examples)
        for name, block in blocks.items()
    ]
    schedule = schedule(stages if loops > 1 else stages[0], 4, loss_fn=trial.loss)
    optimizer = torch.optim.SGD(blocks.parameters(), lr=LR)
    for _ in range(3):
        optimizer.zero_grad()
        inputs = [trial.batch()] if trial.rank == 0 else []
        schedule.step(*inputs, target=torch.zeros(4) if trial.rank == 3 else None)
        clip(blocks)()
        trial.expect()
        optimizer.step()


@case(4, since=(2, 6))
def pipeline_gradient():
    train_pipeline("gradient", pipelining.Schedule1F1B)


@case(4, since=(2, 6))
def pipeline_activation():
    train_pipeline("activation", pipelining.ScheduleGPipe)


@case(4, since=(2, 6))
def pipeline_masked_activation():
    train_pipeline("activation", pipelining.ScheduleGPipe, kind=MaskedBlock)


@case(4, since=(2, 6))
def pipeline_looped_activation():
    train_pipeline("activation", pipelining.ScheduleInterleaved1F1B, loops=2)


@case(4, since=(2, 6))
def pipeline_split_backward_gradient():
    train_pipeline("hook", pipelining.ScheduleInterleavedZeroBubble, loops=2)


@case(4)
def pipeline_by_hand_activation():
    trial.fault = "activation"
    block = Block(True)
    optimizer = torch.optim.SGD(block.parameters(), lr=LR)
    for _ in range(3):
        optimizer.zero_grad()
        inputs = trial.batch()
        if trial.rank > 0:
            dist.recv(inputs, trial.rank - 1)
        outputs = block(inputs.requires_grad_())
        if trial.rank == 3:
            trial.loss(outputs).backward()
        else:
            dist.send(outputs.detach(), trial.rank + 1)
            gradient = torch.empty_like(outputs)
            dist.recv(gradient, trial.rank + 1)
            outputs.backward(gradient)
        if trial.rank > 0:
            dist.send(inputs.grad, trial.rank - 1)
        optimizer.step()
