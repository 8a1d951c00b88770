"""Reads the norms of tensors without making a GPU wait.

A CPU's are known at once. A GPU's are copied to pinned memory, and handed on once an event shows that they are there.
"""

from __future__ import annotations

import collections
import math
from typing import Any, Callable, Dict, NamedTuple

import torch

Norms = Dict[Any, float]

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
# The norm of finite float16 numbers may be too large for float16, and bfloat16 has only three digits.
NARROW_DTYPES = {torch.float16, getattr(torch, "bfloat16", torch.float16)}
DTYPES = {torch.float32, torch.float64, torch.complex64, torch.complex128, *NARROW_DTYPES}

dispatch_modes: Callable[[], int] = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 0)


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
    if tensor.dtype not in DTYPES:
        return None
    if tensor.layout is not torch.strided:
        return plain(tensor._values()) if tensor.is_sparse else None
    return tensor if tensor.is_cuda or tensor.device.type == "cpu" else None


def gradients_of(parameters: list[Any]) -> dict[int, Any]:
    """Returns the gradients that can be read, by the id of their parameters."""
    gradients = {}
    for parameter in parameters:
        gradient = parameter.grad
        if gradient is not None:
            gradient = plain(gradient)
        if gradient is not None:
            gradients[id(parameter)] = gradient
    return gradients


def norm(tensor: Any) -> Any:
    """Returns a plain tensor's norm: as a number from a CPU, and as a tensor from a GPU."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.is_cuda:
        return device_norms([tensor])[0]
    return host_norm(tensor)


def host_norm(tensor: Any) -> float:
    if not tensor.dim():
        return float(abs(tensor.item()))
    if tensor.dtype is torch.float32 and tensor.is_contiguous():
        # BLAS is faster than PyTorch's own norm.
        flat = tensor.view(-1)
        return math.sqrt(flat.dot(flat).item())
    if tensor.dtype in NARROW_DTYPES:
        tensor = tensor.float()
    return float(tensor.norm().item())


def device_norms(tensors: list[Any]) -> list[Any]:
    """Takes tensors of one device and type."""
    options = {"dtype": torch.float32} if tensors[0].dtype in NARROW_DTYPES else {}
    try:
        return list(torch._foreach_norm(tensors, **options))
    except (AttributeError, TypeError):  # Older versions lack the function, or its dtype.
        return [tensor.norm(**options) for tensor in tensors]


class Copy(NamedTuple):
    keys: list[Any]
    norms: Any
    done: Any


def start_copy(tensors: dict[Any, Any]) -> Copy:
    with torch.no_grad():
        norms = torch.stack(device_norms(list(tensors.values())))
    # A copy that does not block goes to pinned memory.
    pinned = norms.to("cpu", non_blocking=True)
    return Copy(list(tensors), pinned, torch.cuda.current_stream(norms.device).record_event())


class Readings:
    """Calls each reader with its norms, in the order in which they were asked for."""

    def __init__(self) -> None:
        self.waiting: collections.deque[tuple[Norms, list[Copy], Callable[[Norms], None]]] = collections.deque()

    def read(self, tensors: dict[Any, Any], reader: Callable[[Norms], None]) -> None:
        """Takes plain tensors, and numbers that are passed on as they are."""
        norms: Norms = {}
        groups: dict[Any, dict[Any, Any]] = {}
        for key, tensor in tensors.items():
            if isinstance(tensor, float):
                norms[key] = tensor
            elif not tensor.is_cuda:
                norms[key] = norm(tensor)
            elif tensor.numel():
                groups.setdefault((tensor.device, tensor.dtype), {})[key] = tensor
        self.waiting.append((norms, [start_copy(group) for group in groups.values()], reader))
        self.hand_on()

    def hand_on(self) -> None:
        while self.waiting and all(copy.done.query() for copy in self.waiting[0][1]):
            norms, copies, reader = self.waiting.popleft()
            for copy in copies:
                norms.update(zip(copy.keys, copy.norms.tolist()))
            reader(norms)
