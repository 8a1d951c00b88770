"""Plants a NaN in many kinds of training, and prints what each rank's probe found, and what the series should be.

    plant_nans.py RANKS [CASE...]

A probe reports only its process's first NaN, so each case starts by making it forget.
"""

import contextlib
import gc
import json
import logging
import math
import os
import sys
import time
import warnings
from unittest import mock

import forked_ranks
import torch
import torch.distributed as dist
from ringside_probe import first_nan, readings, reporter, steps
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

warnings.simplefilter("ignore")
VERSION = tuple(int(number) for number in torch.__version__.split(".")[:2])
if VERSION >= (2, 6):
    from torch.distributed import pipelining
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

# The fault is in this step of a case, and on this rank.
STEP = 2
CULPRIT = 2 if sys.argv[1] == "4" else 0
LR = 0.125
(SEARCH,) = [each for each in gc.get_objects() if type(each) is first_nan.FirstNaN]
(QUEUE,) = [each for each in gc.get_objects() if type(each) is readings.Readings]
CASES = {}


def case(ranks, since=(1, 0)):
    def register(function):
        if sys.argv[1] == str(ranks) and VERSION >= since:
            CASES[function.__name__] = function
        return function

    return register


class Trial:
    def __init__(self, rank):
        self.rank = rank
        self.first_step = steps.current
        self.fault = None
        self.step = STEP
        # The run's series by step, and the rank's own.
        self.run = {}
        self.own = {}
        self.kept = None

    def strikes(self, fault):
        return self.fault == fault and self.rank == CULPRIT and steps.current == self.first_step + self.step - 1

    def batch(self, rows=4):
        torch.manual_seed(steps.current)
        inputs = torch.randn(rows, 8)
        if self.strikes("batch"):
            inputs[-1, 3] = math.nan
        return inputs

    def loss(self, outputs, *_):
        return outputs.pow(2).mean() * (math.nan if self.strikes("loss") else 1 + self.rank)

    def expect(self, **values):
        self.run[steps.current] = {"lr": LR, **values}

    def expect_norm(self, model, **values):
        gradients = torch.cat([parameter.grad.flatten().double() for parameter in model.parameters()])
        self.expect(grad_norm=gradients.norm().item(), nonfinite_grads=int((torch.isfinite(gradients) == 0).sum()), **values)


class Block(nn.Module):
    def __init__(self, is_faulty):
        super().__init__()
        self.up = nn.Linear(8, 16)
        self.down = nn.Linear(16, 8)
        self.is_faulty = is_faulty
        self.up.bias.register_hook(lambda gradient: gradient * math.nan if is_faulty and trial.strikes("hook") else None)

    def forward(self, x):
        y = self.down(self.up(x).tanh())
        if self.is_faulty and trial.strikes("gradient"):
            weight = self.up.weight
            local = weight.to_local() if hasattr(weight, "to_local") else weight
            y = y + (local[0, 0] * 0).sqrt()  # 0, and one element of the gradient is a NaN
        return y * (math.nan if self.is_faulty and trial.strikes("activation") else 1)


class Model(nn.Module):
    def __init__(self, reentrant=False):
        super().__init__()
        torch.manual_seed(0)
        self.blocks = nn.ModuleList(Block(number == 1) for number in range(3))
        self.reentrant = reentrant

    def forward(self, x):
        for block in self.blocks:
            x = checkpoint(block, x.requires_grad_()) if self.reentrant else block(x)
        return x


def train(model, fault, before_step=lambda: None, count=3):
    trial.fault = fault
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    for _ in range(count):
        optimizer.zero_grad()
        trial.loss(model(trial.batch())).backward()
        before_step()
        optimizer.step()


def clip(model):
    return lambda: nn.utils.clip_grad_norm_(model.parameters(), 0.01)


def accumulate(model, fault, no_sync):
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    for _ in range(3):
        optimizer.zero_grad()
        for number in range(3):
            trial.fault = fault if number == 1 else None
            with no_sync() if number < 2 else contextlib.nullcontext():
                trial.loss(model(trial.batch())).backward()
        optimizer.step()


def train_scaled(model, optimizer, scale, count, fault=None):
    scaler = torch.amp.GradScaler("cpu", init_scale=scale)
    trial.fault = fault
    skipped = 0
    for number in range(count):
        if fault:
            trial.step = number + 1
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = trial.loss(model(trial.batch()).float())
        scaler.scale(loss).backward()
        scale = scaler.get_scale()
        norm = torch.cat([parameter.grad.flatten().double() for parameter in model.parameters()]).norm().item() / scale
        skipped += not math.isfinite(norm)
        finite = {"grad_norm": norm, "nonfinite_grads": 0} if math.isfinite(norm) else {}
        trial.expect(loss_scale=scale, skipped_steps=skipped_before[0] + skipped, **finite)
        if not finite and not optimizer.defaults.get("fused"):
            del trial.run[steps.current]["lr"]
        scaler.step(optimizer)
        scaler.update()
    assert skipped > 0 and (fault or skipped < count), skipped
    skipped_before[0] += skipped


skipped_before = [0]


def skip_by_norm(model, then=None):
    """Skips a batch that has a NaN on rank 0. Then comes the fault for the next batch, which is not skipped."""
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    for number in range(4):
        optimizer.zero_grad()
        trial.fault = then if number == 2 else None
        factor = math.nan if number == 1 and trial.rank == 0 else 1
        (trial.loss(model(trial.batch())) * factor).backward()
        norm = clip(model)()
        if number == 1:
            assert not math.isfinite(norm.full_tensor() if hasattr(norm, "full_tensor") else norm)
            continue
        optimizer.step()


def replace_nans(model, then=None):
    """Rank 0 has a NaN in the first step, which the script replaces. Then comes the fault, which it leaves."""
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    trial.fault = then
    for number in range(3):
        optimizer.zero_grad()
        factor = math.nan if number == 0 and trial.rank == 0 else 1
        (trial.loss(model(trial.batch())) * factor).backward()
        for parameter in model.parameters() if number == 0 else ():
            gradient = parameter.grad.to_local() if hasattr(parameter.grad, "to_local") else parameter.grad
            gradient[torch.isnan(gradient)] = 0
        optimizer.step()


@case(1)
def alone_skips_by_norm():
    skip_by_norm(Model())


@case(1)
def alone_skips_by_norm_then_gradient():
    skip_by_norm(Model(), "gradient")


@case(1)
def alone_infinity_clipped_by_value():
    model = Model()
    model.blocks[0].up.bias.register_hook(lambda gradient: torch.full_like(gradient, math.inf))
    train(model, None, lambda: nn.utils.clip_grad_value_(model.parameters(), 0.01))


@case(1, since=(1, 8))
def alone_infinity_replaced():
    """The largest finite numbers take its place, whose norm is infinite."""
    model = Model()
    bias = model.blocks[0].up.bias
    bias.register_hook(lambda gradient: torch.full_like(gradient, math.inf))
    train(model, None, lambda: bias.grad.nan_to_num_(), count=1)


@case(4, since=(1, 2))
def ddp_skips_by_norm():
    skip_by_norm(DistributedDataParallel(Model()))


@case(4, since=(1, 2))
def ddp_skips_by_norm_then_gradient():
    skip_by_norm(DistributedDataParallel(Model()), "gradient")


@case(4, since=(1, 2))
def ddp_replaces_nans_then_gradient():
    replace_nans(DistributedDataParallel(Model()), "gradient")


@case(4, since=(2, 6))
def fsdp_skips_by_norm_then_gradient():
    skip_by_norm(sharded(), "gradient")


@case(4, since=(2, 6))
def fsdp_replaces_nans_then_gradient():
    replace_nans(sharded(), "gradient")


@case(1)
def alone_gradient_clipped():
    model = Model()
    train(model, "gradient", clip(model))


@case(1)
def alone_series():
    model = Model()
    train(model, "gradient", lambda: trial.expect_norm(model), count=2)


@case(1)
def alone_clipped_by_value():
    model = Model()
    train(model, None, lambda: (trial.expect_norm(model), nn.utils.clip_grad_value_(model.parameters(), 1e-4)))


@case(1)
def alone_closure():
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=LR, momentum=0.9, nesterov=True)

    def closure():
        optimizer.zero_grad()
        trial.loss(model(trial.batch())).backward()
        trial.expect_norm(model)

    for _ in range(3):
        optimizer.step(closure)


@case(1)
def alone_two_optimizers():
    model = Model()
    optimizers = [torch.optim.SGD(part.parameters(), lr=LR) for part in (model.blocks[:1], model.blocks[1:])]
    for number in range(5):
        model.zero_grad()
        trial.loss(model(trial.batch())).backward()
        if number > 2:
            trial.expect_norm(model)
        nn.utils.clip_grad_norm_(model.blocks[0].parameters(), 0.01)
        for optimizer in optimizers:
            optimizer.step()


@case(1, since=(1, 10))
def alone_large_halves():
    """The norm is beyond float16, and every element is finite."""
    model = nn.Linear(8, 8).half()
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    for _ in range(3):
        for parameter in model.parameters():
            parameter.grad = torch.full_like(parameter, 60000)
        trial.expect_norm(model)
        optimizer.step()


@case(1)
def alone_sparse():
    model = nn.Embedding(8, 8, sparse=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    trial.fault = "loss"
    for _ in range(3):
        optimizer.zero_grad()
        trial.loss(model(torch.tensor([1, 1, 2]))).backward()
        trial.expect()
        optimizer.step()


@case(1, since=(2, 6))
def alone_clipped_in_compiled_code():
    """The norm before clipping cannot be known, and the one after it must not be reported."""
    model = nn.Linear(8, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)

    @torch.compile(backend="eager")
    def update():
        nn.utils.clip_grad_norm_([model.weight], 0.01)
        optimizer.step()

    logging.disable(logging.WARNING)  # Dynamo warns of the optimizer's record_function.
    for _ in range(2):
        trial.loss(model(trial.batch())).backward()
        trial.expect()
        update()
    logging.disable(logging.NOTSET)


@case(1, since=(2, 4))
def alone_overflows_fused():
    model = Model()
    train_scaled(model, torch.optim.Adam(model.parameters(), lr=LR, fused=True), 2.0**24, 12)


@case(4, since=(1, 2))
def ddp_gradient():
    train(DistributedDataParallel(Model()), "gradient")


@case(4, since=(1, 2))
def ddp_first_step():
    trial.step = 1
    train(DistributedDataParallel(Model()), "gradient")


@case(4, since=(1, 2))
def ddp_batch():
    train(DistributedDataParallel(Model()), "batch")


@case(4, since=(1, 2))
def ddp_gradient_clipped():
    model = DistributedDataParallel(Model())
    train(model, "gradient", clip(model))


@case(4, since=(1, 2))
def ddp_series():
    model = DistributedDataParallel(Model())
    train(model, "gradient", lambda: trial.expect_norm(model), count=2)


@case(4, since=(1, 2))
def ddp_series_clipped():
    model = DistributedDataParallel(Model())
    train(model, None, lambda: (trial.expect_norm(model), clip(model)()))


@case(4, since=(1, 2))
def ddp_series_clipped_by_largest():
    model = DistributedDataParallel(Model())
    train(model, None, lambda: (trial.expect_norm(model), nn.utils.clip_grad_norm_(model.parameters(), 1e-4, math.inf)))


@case(4, since=(1, 2))
def ddp_accumulation():
    model = DistributedDataParallel(Model())
    accumulate(model, "gradient", model.no_sync)


@case(4, since=(1, 2))
def ddp_accumulation_that_reduces():
    accumulate(DistributedDataParallel(Model()), "gradient", contextlib.nullcontext)


@case(4, since=(2, 1))
def ddp_bucket_views():
    model = DistributedDataParallel(Model(), gradient_as_bucket_view=True, bucket_cap_mb=0.0001)
    train(model, "gradient", clip(model))


@case(4, since=(2, 1))
def ddp_reentrant_checkpoints():
    train(DistributedDataParallel(Model(reentrant=True)), "gradient")


@case(4, since=(1, 2))
def ddp_own_loss_scaler():
    """The script finds the overflow, and throws the gradients away."""
    model = DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    trial.fault = "gradient"
    for _ in range(4):
        optimizer.zero_grad()
        trial.loss(model(trial.batch())).backward()
        if all(torch.isfinite(parameter.grad).all() for parameter in model.parameters()):
            optimizer.step()
        else:
            trial.fault = None
    assert trial.fault is None


@case(4, since=(2, 3))
def ddp_overflows():
    model = DistributedDataParallel(Model())
    train_scaled(model, torch.optim.SGD(model.parameters(), lr=LR), 2.0**24, 12)


@case(4, since=(2, 3))
def ddp_overflows_for_ever():
    model = DistributedDataParallel(Model())
    train_scaled(model, torch.optim.SGD(model.parameters(), lr=LR), 2.0**16, 50, "gradient")


@case(4, since=(1, 2))
def ddp_read_late():
    """The norms take a GPU's path, and come two steps late."""

    class Event:
        def __init__(self):
            self.step = steps.current

        def query(self):
            return steps.current >= self.step + 2 or not delays

    class Stream:
        record_event = Event

    delays = True
    model = DistributedDataParallel(Model())
    trial.step = 3
    copy_all = mock.patch.object(readings, "measure", lambda tensors, _: readings.start_copy(tensors))
    cuda = mock.patch.multiple(torch.cuda, current_stream=lambda _: Stream, device=lambda _: contextlib.nullcontext())
    with copy_all, cuda:
        train(model, "gradient", lambda: steps.current < trial.first_step + 2 and trial.expect_norm(model))
    assert SEARCH.found is None
    delays = False
    with cuda:
        QUEUE.hand_on()


@case(4)
def all_reduce_by_hand():
    model = Model()

    def reduce():
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
        trial.expect()

    train(model, "gradient", reduce)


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


def start_trial(rank):
    global trial
    trial = Trial(rank)
    SEARCH.found = None
    SEARCH.scattered = None
    gc.collect()


def main(rank):
    for name in sys.argv[2:] or CASES:
        start_trial(rank)
        CASES[name]()
        report = {"world_rank": rank, "world_size": int(sys.argv[1])}
        SEARCH.report(report)
        result = {"case": name, "first_step": trial.first_step, "report": report, "run": trial.run, "own": trial.own}
        os.write(1, json.dumps(result).replace("NaN", '"NaN"').encode() + b"\n")
    if sys.argv[1] == "1":
        die_after_the_update()
    else:
        stop_before_the_update(rank)


def die_after_the_update():
    """No periodic report comes, and none at exit."""
    start_trial(0)
    reporter.PERIOD_SECONDS = 1000
    train(Model(), None)
    reporter.hurry()
    await_report(lambda state: state.get("checked_step") == steps.current - 1)
    start_trial(0)
    train(Model(), "loss", count=2)
    await_report(lambda state: state.get("nonfinite", {}).get("step") == steps.current - 1)
    os._exit(0)


def await_report(condition):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError), open(reporter.files + ".json") as file:
            if condition(json.load(file)):
                return
        time.sleep(0.005)
    sys.exit("the probe wrote no such report")


def stop_before_the_update(rank):
    """As a script does that finds the NaN itself, and raises."""
    sys.last_value = FloatingPointError()  # Python sets this for an uncaught exception.
    start_trial(rank)
    trial.fault = "loss"
    trial.step = 1
    model = Model()
    trial.kept = torch.optim.SGD(model.parameters(), lr=LR)
    trial.loss(model(trial.batch())).backward()


torch.optim.SGD([torch.zeros(1)], lr=LR)  # The first optimizer imports much.
gc.collect()
gc.freeze()  # Collecting and searching the heap are then quick.
if sys.argv[1] == "1":
    main(0)
else:
    forked_ranks.run(4, main)
