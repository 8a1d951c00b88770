"""Looks at a rank's loss and gradients before other ranks can have touched them.

A hook on each parameter costs too much, so it reads all gradients together at the last moment when they are the rank's
own: at the end of a backward pass, before DDP copies the reduced ones back, or before FSDP2 reduces a group.
"""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any

import torch

from . import autograd, eager, first_nan, readings, signals
from .first_nan import FirstNaN
from .models import Models, alive
from .parts import Part

FSDP2_MODULES = (
    "torch.distributed.fsdp._fully_shard._fsdp_param_group",
    "torch.distributed._composable.fsdp._fsdp_param_group",
)
TENSOR_PARALLEL_STYLES = ("ColwiseParallel", "RowwiseParallel", "SequenceParallel", "PrepareModuleInput")


def as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (list, tuple)) else [values]


class Passes:
    def __init__(self, part: Part, models: Models, queue: readings.Readings, search: FirstNaN) -> None:
        self.part = part
        self.models = models
        self.queue = queue
        self.search = search
        # The backward passes of this step and of all steps, and whether this step's own gradients have been read.
        self.count = 0
        self.total = 0
        self.checked = False
        self.in_backward = False
        self.in_stage = False
        self.input_seen = False
        # Whether a backward pass has run inside another, as with reentrant checkpoints.
        self.nested = False
        # The ids of parameters whose own gradients only FSDP2 sees.
        self.sharded: set[int] = set()
        self.hooked: weakref.WeakSet[Any] = weakref.WeakSet()
        self.hook_norms: dict[int, Any] | None = None
        self.callback_wanted = False
        self.root_hook = eager.guard(part, self.queue_callback)
        self.callback = eager.guard(part, self.check_gradients)
        self.parameter_hook = eager.guard(part, self.take_norm)

    def install(self) -> None:
        signals.on_interrupt.append(self.forget_pass)
        autograd.around_backward(self.part, self.before_backward, self.after_backward)
        for name in FSDP2_MODULES:
            self.part.after_import(name, functools.partial(self.watch_fsdp2, name))
        self.part.after_import("torch.distributed.pipelining.stage", self.watch_pipelines)
        self.part.after_import("torch.distributed.tensor.parallel.style", self.watch_tensor_parallel)

    def forget_pass(self) -> None:
        self.in_backward = False
        self.in_stage = False
        self.callback_wanted = False
        self.hook_norms = None

    def start_step(self) -> None:
        self.count = 0
        self.checked = False

    def is_searching(self) -> bool:
        return self.search.found is None and readings.possible()

    def check_values(self, place: str, values: Any) -> None:
        if self.is_searching():
            self.check_leftovers()
            reader = functools.partial(self.search.see_values, place, self.count)
            self.queue.read(dict(enumerate(as_list(values))), reader, exact=False)

    def check_leftovers(self) -> None:
        """Finds out whether the script has thrown away the gradients of this step's earlier passes."""
        if self.count == 0 or (self.search.sighting is None and not self.queue.waiting):
            return
        parameters = self.models.parameters()
        if self.search.has_gradients() or all(parameter.grad is None for parameter in parameters):
            self.queue.read(readings.gradients_of(parameters), self.search.see_leftovers)

    def check_roots(self, roots: list[Any], gradients: Any) -> None:
        if all(root.numel() == 1 for root in roots):
            self.check_values(first_nan.LOSS, roots)
            return
        self.check_values(first_nan.OUTPUT, roots)
        self.check_values(first_nan.RECEIVED, gradients)

    def check_gradients(self) -> None:
        parameters = self.models.parameters()
        for hidden in (self.sharded, self.models.layout().flattened):
            if hidden:
                parameters = [parameter for parameter in parameters if id(parameter) not in hidden]
        self.check_accumulated(readings.gradients_of(parameters))

    def check_accumulated(self, gradients: dict[int, Any]) -> None:
        reader = functools.partial(self.search.see_accumulated_gradients, self.count)
        if gradients and self.queue.read(gradients, reader, exact=False):
            self.checked = True

    def before_backward(self, tensors: Any = (), grad_tensors: Any = None, *_: Any, **__: Any) -> list[Any] | None:
        """Returns the hooks to remove afterwards."""
        if self.in_backward:
            self.nested = True
            return None
        self.in_backward = True
        self.models.check_world()
        if not self.is_searching():
            return []
        roots = [root for root in as_list(tensors) if isinstance(root, torch.Tensor)]
        if not self.in_stage:
            self.check_roots(roots, grad_tensors)
        reducing = list(filter(will_reduce, alive(self.models.replicas)))
        if not reducing or self.models.layout().is_alone or autograd.is_compiled():
            return []
        # DDP then overwrites gradients during the pass.
        if self.nested or any(getattr(replica, "gradient_as_bucket_view", False) for replica in reducing):
            self.hook_parameters(reducing)
            return []
        self.callback_wanted = True
        return [root.grad_fn.register_hook(self.root_hook) for root in roots if root.grad_fn is not None]

    def queue_callback(self, *_: Any) -> None:
        """Callbacks run at the end of the pass, in order. DDP queues its own later, once it has all gradients."""
        if self.callback_wanted:
            self.callback_wanted = False
            torch.autograd.Variable._execution_engine.queue_callback(self.callback)

    def hook_parameters(self, replicas: list[Any]) -> None:
        if not hasattr(torch.Tensor, "register_post_accumulate_grad_hook"):
            return
        self.hook_norms = {}
        for replica in replicas:
            if replica in self.hooked:
                continue
            self.hooked.add(replica)
            for parameter in replica.module.parameters():
                if parameter.requires_grad and parameter.is_leaf:
                    parameter.register_post_accumulate_grad_hook(self.parameter_hook)

    def take_norm(self, parameter: Any) -> None:
        if self.hook_norms is None:
            return
        gradient = readings.plain(parameter.grad)
        if gradient is not None:
            self.hook_norms[id(parameter)] = readings.norms_of([gradient.detach()], exact=False)[0]

    def after_backward(self, hooks: list[Any]) -> None:
        self.in_backward = False
        for hook in hooks:
            hook.remove()
        if self.hook_norms:
            self.check_accumulated(self.hook_norms)
        self.hook_norms = None
        if not self.in_stage:
            self.end_pass(may_be_last=True)

    def end_pass(self, may_be_last: bool) -> None:
        layout = self.models.layout()
        # A single rank's gradients are read once, at the update.
        if may_be_last and not layout.has_replicas and not layout.is_alone and self.is_searching():
            self.check_gradients()
        self.count += 1
        self.total += 1
        self.input_seen = False

    def watch_fsdp2(self, module: str) -> None:
        eager.around(self.part, sys.modules[module], "foreach_reduce", self.before_reduce_scatter)

    def before_reduce_scatter(self, fsdp_params: Any, unsharded_grads: Any, *_: Any, **__: Any) -> None:
        ids = [id(parameter.sharded_param) for parameter in fsdp_params]
        self.sharded.update(ids)
        reader = functools.partial(self.search.see_gradients, self.count)
        if self.is_searching() and self.queue.read(dict(zip(ids, unsharded_grads)), reader, exact=False):
            self.checked = True

    def watch_pipelines(self) -> None:
        stage: Any = getattr(sys.modules["torch.distributed.pipelining.stage"], "_PipelineStageBase", None)
        if not hasattr(stage, "forward_maybe_with_nosync") or not hasattr(stage, "backward_maybe_with_nosync"):
            return
        forward = stage.forward_maybe_with_nosync
        before = eager.guard(self.part, self.before_stage_forward)
        after = eager.guard(self.part, self.after_stage_forward)

        @functools.wraps(forward)
        def watched_forward(*args: Any, **kwargs: Any) -> Any:
            before(*args)
            output = forward(*args, **kwargs)
            after(args[0], output)
            return output

        stage.forward_maybe_with_nosync = eager.never_compile(watched_forward)
        eager.around(self.part, stage, "backward_maybe_with_nosync", self.before_stage_backward, self.after_stage)

    def before_stage_forward(self, stage: Any, *inputs: Any) -> None:
        if not stage.is_first and is_training(stage) and self.is_searching():
            activations = [value for value in inputs if getattr(value, "requires_grad", False)]
            self.check_values(first_nan.RECEIVED, list(map(largest_positive, activations)))

    def after_stage_forward(self, stage: Any, output: Any) -> None:
        if not stage.is_last and is_training(stage):
            # An attention mask has -inf by design. It needs no gradient, or is passed on as it came.
            computed = [value for value in as_list(output) if getattr(value, "grad_fn", None) is not None]
            self.check_values(first_nan.OUTPUT, computed)

    def before_stage_backward(self, stage: Any, *args: Any, **kwargs: Any) -> bool:
        """Returns whether this may be the stage's last pass of the step."""
        self.in_stage = True
        details: dict[str, Any] = next((value for value in (*args, *kwargs.values()) if isinstance(value, dict)), {})
        if not stage.is_last:
            self.check_values(first_nan.RECEIVED, details.get("output_grads"))
        elif "param_groups" not in details:  # A split pass has seen the loss in its first half.
            self.check_values(first_nan.LOSS, details.get("stage_output"))
        return bool(kwargs.get("last_backward", True))

    def after_stage(self, may_be_last: bool) -> None:
        self.in_stage = False
        self.end_pass(may_be_last)

    def watch_tensor_parallel(self) -> None:
        before = eager.guard(self.part, self.before_parallel_layer)
        for name in TENSOR_PARALLEL_STYLES:
            style: Any = getattr(sys.modules["torch.distributed.tensor.parallel.style"], name, object)
            prepare = vars(style).get("_prepare_input_fn")
            if prepare is None:
                continue
            wrapper = eager.wrap(style._prepare_input_fn, before, before)
            style._prepare_input_fn = staticmethod(wrapper) if isinstance(prepare, staticmethod) else wrapper

    def before_parallel_layer(self, *args: Any, **_: Any) -> None:
        """Only the first layer's input is sure to be the rank's own."""
        if self.input_seen or self.in_backward or not torch.is_grad_enabled() or len(args) < 2:
            return
        self.input_seen = True
        inputs = [value for value in as_list(args[-2]) if type(value) in readings.PLAIN_TYPES]
        self.check_values(first_nan.INPUT, inputs[:1])


def will_reduce(replica: Any) -> bool:
    """Returns False for the passes under no_sync, whose NaNs stay in the gradients until the pass that reduces them."""
    return bool(getattr(replica, "require_backward_grad_sync", True) or replica.require_forward_param_sync)


def largest_positive(tensor: Any) -> Any:
    """Keeps a NaN, but not the -inf of a mask. Some versions have every float that a stage receives require gradients."""
    local = readings.plain(tensor)
    if local is None or not local.numel() or not local.is_floating_point():
        return local
    return local.detach().max().clamp(min=0)


def is_training(stage: Any) -> bool:
    return bool(stage.has_backward and torch.is_grad_enabled())
