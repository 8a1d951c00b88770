"""The cases of plant_nans.py for one process."""

import logging
import math

import torch
from nan_trials import LR, Model, case, clip, skip_by_norm, train, train_scaled, trial
from torch import nn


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
