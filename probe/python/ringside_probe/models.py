"""Knows the process's optimizers and how its model is spread over ranks. It keeps none of them alive."""

from __future__ import annotations

import weakref
from typing import Any

import torch

from . import eager, identity
from .parts import Part

IS_DISTRIBUTED = torch.distributed.is_available()


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def has_joined() -> bool:
    return bool(IS_DISTRIBUTED and torch.distributed.is_initialized())


def world_size() -> int:
    return int(torch.distributed.get_world_size()) if has_joined() else 1


def is_first_rank() -> bool:
    rank = torch.distributed.get_rank() if has_joined() else identity.of_rank()["world_rank"]
    return bool(rank == 0)


class Models:
    """Refers to parameters by id, since PyTorch refuses to swap a tensor that has a weak reference."""

    def __init__(self, part: Part) -> None:
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # Each DistributedDataParallel, with the ids of its parameters if it spans all ranks.
        self.replicas: weakref.WeakKeyDictionary[Any, frozenset[int]] = weakref.WeakKeyDictionary()
        eager.around(part, torch.optim.Optimizer, "add_param_group", self.add_optimizer)
        ddp = torch.nn.parallel.DistributedDataParallel
        eager.around(part, ddp, "_ddp_init_helper", lambda replica, *_, **__: replica, self.add_replica)

    def add_optimizer(self, optimizer: Any, *_: Any, **__: Any) -> None:
        self.optimizers[id(optimizer)] = optimizer

    def add_replica(self, replica: Any) -> None:
        spans_world = replica.process_group.size() == world_size()
        ignored = getattr(replica, "parameters_to_ignore", ())
        reduced = (id(parameter) for name, parameter in replica.module.named_parameters() if name not in ignored)
        self.replicas[replica] = frozenset(reduced if spans_world else ())

    def parameters(self) -> list[Any]:
        """Returns those of all optimizers. One may come twice."""
        return [parameter for optimizer in list(self.optimizers.values()) for parameter in parameters_of(optimizer)]

    def is_whole(self, parameters: list[Any]) -> bool:
        """Returns whether every rank has all of these parameters, and the same gradients after the reduction."""
        if world_size() == 1:
            return True
        rest = {id(parameter) for parameter in parameters if parameter.requires_grad}
        return not rest.difference(*self.replicas.values())

    def is_whole_model(self) -> bool:
        return self.is_whole(self.parameters())
