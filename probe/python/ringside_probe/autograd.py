"""Hooks into PyTorch's backward pass, for the parts that time it and that read its gradients."""

from __future__ import annotations

import sys

import torch

from . import eager
from .parts import Part

# It returns -1 in a thread that is not running a backward pass.
current_graph_task = getattr(torch._C, "_current_graph_task_id", lambda: -1)


def around_backward(part: Part, before: eager.Function, after: eager.Function) -> None:
    eager.around(part, torch.autograd, "backward", before, after)
    if hasattr(torch.jit, "_builtins"):  # TorchScript knows the function by its identity.
        torch.jit._builtins._register_builtin(torch.autograd.backward, "aten::backward")


def is_compiled() -> bool:
    """Compiled autograd would trace a hook, and compile again for each new one."""
    return bool(getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False))
