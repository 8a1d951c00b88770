"""Steps optimizers in many ways, and prints what the probe made of each as a string of events.

A letter is an optimizer's announcement, in lower case if it had no gradients yet. A dot is the end of a step.
"""

import copy
import gc
import json

import torch
import torch.distributed as dist
from ringside_probe import parts, steps

events = []


def note_update(optimizer):
    has_gradient = optimizer.param_groups[0]["params"][0].grad is not None
    events.append(optimizer.defaults["letter"] if has_gradient else optimizer.defaults["letter"].lower())


steps.before_step.append(note_update)
steps.after_step.append(lambda step: events.append("."))


def make(letter, kind=torch.optim.SGD, **options):
    optimizer = kind([torch.nn.Parameter(torch.ones(3))], lr=0.1, **options)
    optimizer.defaults["letter"] = letter
    return optimizer


def loss_of(optimizer):
    return optimizer.param_groups[0]["params"][0].pow(2).sum()


def backward(optimizer):
    loss = loss_of(optimizer)
    loss.backward()
    return loss


def update(*optimizers):
    for optimizer in optimizers:
        backward(optimizer)
        optimizer.step()


def accumulation():
    optimizer = make("A")
    for _ in range(2):
        backward(optimizer)
        update(optimizer)


def two_optimizers():
    update(*[make("A"), make("B")] * 3)


def one_that_comes_seldom():
    often = make("A")
    update(*[often, often, often, make("B")] * 2)


def one_that_replaces_another():
    first = make("A")
    second = make("B")
    update(first, first, second, second, second)


def a_new_one_for_each_step():
    for _ in range(3):
        update(make("A"))


def closures():
    by_name = make("A")
    by_name.step(closure=lambda: backward(by_name))
    by_name.step(None)


def a_closure_that_is_called_often():
    optimizer = make("A", torch.optim.LBFGS)
    optimizer.step(lambda: backward(optimizer))


def a_subclass():
    class Clipping(torch.optim.SGD):
        def step(self):
            super().step()

    make("B")
    update(*[make("A", Clipping)] * 2)


def a_scheduler_and_a_copy():
    optimizer = copy.deepcopy(make("A"))
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    for _ in range(2):
        update(optimizer)
        scheduler.step()


def a_step_that_raises():
    optimizer = make("A")
    try:
        optimizer.step(lambda: 1 / 0)
    except ZeroDivisionError:
        update(optimizer)


def zero_redundancy():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    update(*[make("A", ZeroRedundancyOptimizer, optimizer_class=torch.optim.SGD)] * 2)
    dist.destroy_process_group()


def an_overflow():
    optimizer = make("A")
    scaler = torch.amp.GradScaler("cpu")
    for factor in (1, float("inf"), 1):
        optimizer.zero_grad()
        scaler.scale(factor * loss_of(optimizer)).backward()
        scaler.step(optimizer)
        scaler.update()


cases = [
    accumulation,
    two_optimizers,
    one_that_comes_seldom,
    one_that_replaces_another,
    a_new_one_for_each_step,
    closures,
    a_closure_that_is_called_often,
    a_subclass,
    a_scheduler_and_a_copy,
    a_step_that_raises,
]
if hasattr(dist, "HashStore"):
    cases.append(zero_redundancy)
if hasattr(getattr(torch, "amp", None), "GradScaler"):
    cases.append(an_overflow)

seen = {}
gc.collect()
gc.freeze()  # So that the collections below are quick.
for case in cases:
    case()
    seen[case.__name__] = "".join(events)
    events.clear()
    gc.collect()
    gc.freeze()
seen["errors"] = "".join(part.error for part in parts.everything if part.name in ("steps", "timing"))
print(json.dumps(seen))
