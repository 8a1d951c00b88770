"""Knows the process's optimizers and how its model is spread over ranks. It keeps none of them alive."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch

from . import eager, identity
from .parts import Part

has_joined = torch.distributed.is_initialized if torch.distributed.is_available() else lambda: False


def parameters_of(optimizer: Any) -> list[Any]:
    parameters = []
    for group in optimizer.param_groups:
        parameters += group["params"]
    return parameters


def alive(references: list[weakref.ref[Any]]) -> list[Any]:
    return [each for each in (reference() for reference in references) if each is not None]


class Layout:
    """Refers to parameters by id, since PyTorch refuses to swap a tensor that has a weak reference."""

    def __init__(self, parameters: list[Any], replicas: list[Any]) -> None:
        self.joined = has_joined()
        size = torch.distributed.get_world_size() if self.joined else 1
        rank = torch.distributed.get_rank() if self.joined else identity.of_rank()["world_rank"]
        self.is_alone = bool(size == 1)
        self.is_first_rank = bool(rank == 0)
        self.has_replicas = bool(replicas)
        unreduced = {id(parameter) for parameter in parameters if parameter.requires_grad}
        for replica in replicas:
            if replica.process_group.size() == size:
                ignored = getattr(replica, "parameters_to_ignore", ())
                unreduced -= {id(each) for name, each in replica.module.named_parameters() if name not in ignored}
        # Whether every rank has all parameters, and the same gradients after the reduction.
        self.is_whole = self.is_alone or not unreduced
        # The first FSDP reduces and shards gradients where the probe cannot see them.
        self.flattened = {id(parameter) for parameter in parameters if hasattr(parameter, "_fsdp_flattened")}


class Models:
    def __init__(self, part: Part) -> None:
        # By their ids, since a script may have one for each parameter.
        self.optimizers: dict[int, weakref.ref[Any]] = {}
        # The instances of DistributedDataParallel.
        self.replicas: list[weakref.ref[Any]] = []
        self._layout: Layout | None = None
        eager.around(part, torch.optim.Optimizer, "add_param_group", first_argument, self.add_group)
        ddp = torch.nn.parallel.DistributedDataParallel
        eager.around(part, ddp, "_ddp_init_helper", first_argument, self.add_replica)

    def add_group(self, optimizer: Any) -> None:
        self.add_optimizer(optimizer)
        self._layout = None

    def add_optimizer(self, optimizer: Any) -> None:
        key = id(optimizer)
        if key not in self.optimizers:
            self._layout = None
            self.optimizers[key] = weakref.ref(optimizer, functools.partial(self.forget_optimizer, key))

    @eager.never_compile
    def forget_optimizer(self, key: int, _: Any) -> None:
        self.optimizers.pop(key, None)
        self._layout = None

    def add_replica(self, replica: Any) -> None:
        others = [other for other in alive(self.replicas) if other is not replica]
        self._layout = None
        self.replicas = [weakref.ref(each, self.forget_layout) for each in (*others, replica)]

    @eager.never_compile
    def forget_layout(self, _: Any) -> None:
        self._layout = None

    def check_world(self) -> None:
        if self.layout().joined != has_joined():
            self._layout = None

    def layout(self) -> Layout:
        layout = self._layout
        if layout is None:
            layout = Layout(self.parameters(), alive(self.replicas))
            self._layout = layout
        return layout

    def parameters(self) -> list[Any]:
        """Returns the parameters of all optimizers. One that two of them share comes twice."""
        parameters = []
        for reference in self.optimizers.copy().values():
            optimizer = reference()
            if optimizer is not None:
                parameters += parameters_of(optimizer)
        return parameters


def first_argument(first: Any, *_: Any, **__: Any) -> Any:
    return first
