"""The models and training loops that the cases of plant_nans.py share."""

import contextlib
import gc
import math
import sys

import torch
from ringside_probe import first_nan, readings, steps
from torch import nn
from torch.utils.checkpoint import checkpoint

VERSION = tuple(int(number) for number in torch.__version__.split(".")[:2])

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
    """The case under way."""

    def start(self, rank):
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


trial = Trial()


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
