"""Reads the norms of tensors without making a GPU wait.

A CPU's are known at once. A GPU's are copied to pinned memory, and handed on once an event shows that they are there.
"""

from __future__ import annotations

import collections
import operator
from typing import Any, Callable, Dict, NamedTuple

import torch

from . import signals

Norms = Dict[Any, float]

PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter}
# The norm of finite float16 numbers may be too large for float16, and bfloat16 has only three digits.
NARROW_DTYPES = {torch.float16, getattr(torch, "bfloat16", torch.float16)}
DTYPES = {torch.float32, torch.float64, torch.complex64, torch.complex128, *NARROW_DTYPES}

dispatch_modes: Callable[[], int] = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 0)
kind_of = operator.attrgetter("device", "dtype", "layout")


def possible() -> bool:
    """Returns False while something records or traces operations, since it would take in the probe's too."""
    if dispatch_modes():
        return False
    return not (torch.cuda._initialized and getattr(torch.cuda, "is_current_stream_capturing", bool)())


def plain(tensor: Any) -> Any:
    """Returns the numbers that this rank has of a tensor, or None if reading them might communicate or compile."""
    if type(tensor) not in PLAIN_TYPES:
        tensor = getattr(tensor, "_local_tensor", None)
        if type(tensor) not in PLAIN_TYPES:
            return None
    if tensor.is_sparse:
        tensor = tensor._values()
    return tensor if is_readable(*kind_of(tensor)) else None


def is_readable(device: Any, dtype: Any, layout: Any) -> bool:
    return dtype in DTYPES and layout is torch.strided and device.type in ("cpu", "cuda")


def group(tensors: dict[Any, Any]) -> list[dict[Any, Any]]:
    """Returns the tensors that can be read, in groups of one device and type."""
    if set(map(type, tensors.values())) <= PLAIN_TYPES:
        kinds = set(map(kind_of, tensors.values()))
        if len(kinds) == 1 and is_readable(*kinds.pop()):
            return [tensors]
    groups: dict[Any, dict[Any, Any]] = {}
    for key, tensor in tensors.items():
        local = plain(tensor)
        if local is not None:
            groups.setdefault(kind_of(local), {})[key] = local
    return list(groups.values())


def gradients_of(parameters: list[Any]) -> dict[int, Any]:
    """Returns the gradients that exist, by the id of their parameters."""
    return {id(parameter): parameter.grad for parameter in parameters if parameter.grad is not None}


def norms_of(tensors: list[Any], exact: bool) -> list[Any]:
    """Takes a group. Unless they must be exact, it may return other numbers that are finite when the norms are."""
    first = tensors[0]
    if not exact and first.dtype is torch.float32 and not first.is_cuda:
        return list(map(torch.sum, tensors))  # A fifth faster.
    options = {"dtype": torch.float32} if first.dtype in NARROW_DTYPES else {}
    try:
        return list(torch._foreach_norm(tensors, **options))
    except (AttributeError, TypeError) as error:  # Older versions lack the function, or its dtype.
        signals.pass_on(error)
        return [tensor.norm(2, **options) for tensor in tensors]


class Copy(NamedTuple):
    keys: list[Any]
    norms: Any  # Or any other numbers.
    done: Any
    device: Any


def start_copy(tensors: dict[Any, Any]) -> Copy:
    return copy_to_host(list(tensors), torch.stack(norms_of(list(tensors.values()), exact=True)))


def copy_to_host(keys: list[Any], values: Any) -> Copy:
    with torch.cuda.device(values.device):
        # A copy that does not block goes to pinned memory.
        pinned = values.to("cpu", non_blocking=True)
        return Copy(keys, pinned, torch.cuda.current_stream(values.device).record_event(), values.device)


def has_arrived(copy: Copy) -> bool:
    # Asking while another GPU is current could create a CUDA context there.
    with torch.cuda.device(copy.device):
        return bool(copy.done.query())


def measure(tensors: dict[Any, Any], exact: bool) -> Norms | Copy:
    """Takes one of the groups that group returns."""
    values = list(tensors.values())
    first = values[0]
    if not first.is_cuda and not first.dim() and len(values) == 1:
        return dict.fromkeys(tensors, abs(first.item()))
    with torch.no_grad():
        if not first.is_cuda:
            return dict(zip(tensors, map(torch.Tensor.item, norms_of(values, exact))))
        # One empty shard would put the whole group on a slow path.
        filled = {key: tensor for key, tensor in tensors.items() if tensor.numel()}
        return start_copy(filled) if filled else {}


class Readings:
    """Calls each reader with its norms, in the order in which they were asked for."""

    def __init__(self) -> None:
        self.waiting: collections.deque[tuple[Norms, list[Copy], Callable[[Norms], None]]] = collections.deque()

    def read(self, tensors: dict[Any, Any], reader: Callable[[Norms], None], exact: bool = True) -> int:
        """Returns how many of the tensors can be read."""
        count = 0
        norms: Norms = {}
        copies = []
        for members in group(tensors) if tensors else ():
            count += len(members)
            result = measure(members, exact)
            if isinstance(result, Copy):
                copies.append(result)
            else:
                norms.update(result)
        self.waiting.append((norms, copies, reader))
        self.hand_on()
        return count

    def hand_on(self) -> None:
        while self.waiting:
            norms, copies, reader = self.waiting[0]
            for copy in copies:
                if not has_arrived(copy):
                    return
                norms.update(zip(copy.keys, copy.norms.tolist()))
            self.waiting.popleft()
            reader(norms)
