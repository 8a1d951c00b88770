"""Keeps the probe off GPUs that the script does not use.

A thread's current GPU is 0 until it selects another, and asking about an event may create a CUDA context there.
"""

from __future__ import annotations

import contextlib
from typing import Any

import torch


def select_used() -> Any:
    """Returns a context manager that selects a GPU on which the process has a CUDA context, if there is one."""
    has_context = getattr(torch._C, "_cuda_hasPrimaryContext", None)
    if has_context is not None and torch.cuda._initialized:
        for index in (torch.cuda.current_device(), *range(torch.cuda.device_count())):
            if has_context(index):
                return torch.cuda.device(index)
    return contextlib.nullcontext()
