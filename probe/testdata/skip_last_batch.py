"""Two ranks skip their last batch for a NaN, and end normally."""

import math

import forked_ranks
import torch

model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def main(_):
    for value in (1, 1, math.nan):
        optimizer.zero_grad()
        model(torch.ones(2) * value).sum().backward()
        if math.isfinite(torch.nn.utils.clip_grad_norm_(model.parameters(), 1)):
            optimizer.step()


forked_ranks.run(2, main)
