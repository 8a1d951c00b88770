"""The cases of plant_nans.py for data parallelism."""

import contextlib
import math
from unittest import mock

import torch
import torch.distributed as dist
from nan_trials import (
    LR,
    QUEUE,
    SEARCH,
    Model,
    accumulate,
    case,
    clip,
    replace_nans,
    skip_by_norm,
    train,
    train_scaled,
    trial,
)
from ringside_probe import readings, steps
from torch import nn
from torch.nn.parallel import DistributedDataParallel


@case(4, since=(1, 2))
def ddp_skips_by_norm():
    skip_by_norm(DistributedDataParallel(Model()))


@case(4, since=(1, 2))
def ddp_skips_by_norm_then_gradient():
    skip_by_norm(DistributedDataParallel(Model()), "gradient")


@case(4, since=(1, 2))
def ddp_replaces_nans_then_gradient():
    replace_nans(DistributedDataParallel(Model()), "gradient")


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
