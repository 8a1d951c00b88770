"""Reads the numbers among the values that a script logs, without making a GPU wait or holding on to a tensor."""

from __future__ import annotations

import numbers
import sys
from typing import Any, Dict, NamedTuple, Union

import torch

from . import readings, signals


class Copying(NamedTuple):
    """A number on its way from a GPU."""

    copy: readings.Copy
    place: int


Scalars = Dict[str, Union[float, Copying]]


class Unreadable(Exception):
    """Says why a tensor's number cannot be had."""


def read(values: dict[str, Any]) -> tuple[Scalars, str]:
    """Passes over what is no number, such as text or an image. It also returns why a number is missing, if one is."""
    scalars: Scalars = {}
    on_gpus: dict[Any, dict[str, Any]] = {}
    problem = ""
    for name, value in values.items():
        if type(value) is float:
            scalars[name] = value
            continue
        try:
            if isinstance(value, torch.Tensor):
                value = of_tensor(value)
            if isinstance(value, torch.Tensor):
                on_gpus.setdefault((value.device, value.dtype), {})[name] = value
            elif is_number(value):
                scalars[name] = float(value)
            elif is_array_of_one(value):
                scalars[name] = float(value.item())
        except (Unreadable, RuntimeError, OverflowError) as error:
            signals.pass_on(error)
            problem = f"{name} could not be read: {error}"
    for tensors in on_gpus.values():
        copy = readings.copy_to_host(list(tensors), torch.stack(list(tensors.values())))
        scalars.update((name, Copying(copy, place)) for place, name in enumerate(tensors))
    return scalars, problem


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind is float or kind is int or (kind is not bool and isinstance(value, numbers.Real))


def is_array_of_one(value: Any) -> bool:
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    return type(value) is array and value.size == 1 and value.dtype.kind in "fiu"


def of_tensor(tensor: Any) -> Any:
    """Returns the number of a tensor on the CPU, a plain tensor of no dimensions for one on a GPU, or else None."""
    if tensor.numel() != 1:
        return None
    if not readings.possible():
        raise Unreadable("PyTorch's operations were being recorded")
    if type(tensor) not in readings.PLAIN_TYPES:
        tensor = without_subclass(tensor)
    if tensor.is_cuda:
        return tensor.detach().reshape(())
    if tensor.device.type != "cpu":
        raise Unreadable(f"that would wait for the device {tensor.device}")
    return tensor.item()


def without_subclass(tensor: Any) -> Any:
    """A subclass with its own dispatch may communicate when it is read, as a DTensor that is not reduced yet does."""
    if hasattr(tensor, "_local_tensor") and all(placement.is_replicate() for placement in tensor.placements):
        tensor = tensor._local_tensor
    dispatch = "__torch_dispatch__"
    if getattr(type(tensor), dispatch, None) is not getattr(torch.Tensor, dispatch, None):
        raise Unreadable(f"a {type(tensor).__name__} might communicate")
    return torch.Tensor.as_subclass(tensor, torch.Tensor)


def arrived(scalars: Scalars) -> dict[str, float] | None:
    """Returns None while a number is still on its way."""
    copies = {id(value.copy): value.copy for value in scalars.values() if isinstance(value, Copying)}
    if copies and not (readings.possible() and all(map(readings.has_arrived, copies.values()))):
        return None
    copied = {key: copy.norms.tolist() for key, copy in copies.items()}
    found = {}
    for name, value in scalars.items():
        number = copied[id(value.copy)][value.place] if isinstance(value, Copying) else value
        if is_number(number):
            found[name] = number
    return found
