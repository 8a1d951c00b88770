"""Takes the norm of each step's gradients as they were before clipping, which also spreads a NaN to all of them."""

from __future__ import annotations

import functools
import math
import operator
import sys
import time
from typing import Any

import torch

from . import eager, first_nan, readings, steps
from .models import parameters_of
from .passes import Passes
from .readings import Norms

# A norm that only a series needs is taken in every step if it costs less than this, and else within the budget.
FREE_SECONDS = 100e-6
BUDGET = 0.001
CPU_ELEMENTS_PER_SECOND = 5e9
GPU_ELEMENTS_PER_SECOND = 300e9
# Every rank of a split model reports the norm of its own part, so they do that only once in so many steps.
LOCAL_NORM_STEPS = 10


class StepNorm:
    """The norm of one step. Readers fill in the numbers, on a GPU after the step has ended."""

    def __init__(self) -> None:
        self.wanted: bool | None = None
        # The ids of the parameters that were measured since the latest backward pass, and the count of passes by then.
        self.measured: set[int] = set()
        self.passes = 0
        self.latest: Norms = {}
        # The norms of the parameters that were updated, and whether any is missing.
        self.updated: Norms = {}
        self.incomplete = False
        self.has_nonfinite = False
        # The norm of the whole model by which the script clipped.
        self.has_total = False
        self.total: float | None = None

    def forget(self) -> None:
        self.measured.clear()
        self.has_total = False

    def set_total(self, norms: Norms) -> None:
        self.total = norms.get("total")

    def count_updated(self, ids: list[int], _: Norms) -> None:
        for key in ids:
            self.updated[key] = self.latest.get(key, 0.0)  # A GPU's empty shard has no norm.
            self.has_nonfinite |= not math.isfinite(self.updated[key])

    def is_nonfinite(self) -> bool:
        """Does not sum the norms, since it is called for each optimizer."""
        if self.has_total:
            return self.total is not None and not math.isfinite(self.total)
        return self.has_nonfinite

    def value(self) -> float | None:
        if self.has_total:
            return self.total
        if self.incomplete or not self.updated:
            return None
        return math.sqrt(sum(norm * norm for norm in self.updated.values()))


class Meter:
    def __init__(self, passes: Passes) -> None:
        self.passes = passes
        self.models = passes.models
        self.queue = passes.queue
        self.search = passes.search
        self.step = StepNorm()
        self.due_at = 0.0
        self.clips_by_l2 = False

    def install(self) -> None:
        around = functools.partial(eager.around, self.passes.part)
        utils = torch.nn.utils
        around(utils, "clip_grad_value_", self.before_clipping)
        if not hasattr(utils, "clip_grads_with_norm_"):
            around(utils, "clip_grad_norm_", self.before_clipping)
            return
        # Since PyTorch 2.6, clip_grad_norm_ calls these two. So does a script that sums the norm over ranks.
        around(utils, "get_total_norm", self.note_norm_type)
        around(utils, "clip_grads_with_norm_", self.before_clipping_by_norm)

    def note_norm_type(self, tensors: Any = None, norm_type: Any = 2, *_: Any, **__: Any) -> None:
        self.clips_by_l2 = norm_type == 2

    def before_clipping(self, parameters: Any = None, *_: Any, **__: Any) -> None:
        if isinstance(parameters, torch.Tensor):
            parameters = [parameters]
        # A hook may clip each parameter as soon as it has its gradient.
        is_in_hook = self.passes.in_backward and isinstance(parameters, (list, tuple))
        self.measure(parameters if is_in_hook else self.models.parameters())

    def before_clipping_by_norm(self, *args: Any, **kwargs: Any) -> None:
        caller = sys._getframe(3)  # Beyond eager's guard and wrapper.
        if self.passes.in_backward:
            self.before_clipping(*args, **kwargs)
        elif caller.f_globals is vars(torch.nn.utils.clip_grad):
            self.before_clipping_by_own_norm(*args, **kwargs)
        else:
            self.before_clipping_by_given_norm(*args, **kwargs)

    def before_clipping_by_own_norm(self, parameters: Any, max_norm: Any, total_norm: Any, *_: Any, **__: Any) -> None:
        everything = self.models.parameters()
        layout = self.models.layout()
        if layout.is_first_rank and layout.is_whole and have_same_gradients(parameters, everything):
            self.take_total(total_norm)
        self.measure(everything)

    def before_clipping_by_given_norm(
        self, parameters: Any = None, max_norm: Any = None, total_norm: Any = None, *_: Any, **__: Any
    ) -> None:
        everything = self.models.parameters()
        is_summed = all(placement.is_replicate() for placement in getattr(total_norm, "placements", ()))
        if is_summed and have_same_gradients(parameters, everything):
            self.take_total(total_norm)
        self.measure(everything)

    def take_total(self, total_norm: Any) -> None:
        step = self.current()
        if self.clips_by_l2 and not step.has_total and readings.possible():
            step.has_total = self.queue.read({"total": total_norm}, step.set_total) > 0

    def current(self) -> StepNorm:
        """Returns the step, without what was measured before the latest backward pass."""
        if self.step.passes != self.passes.total:
            self.step.passes = self.passes.total
            self.step.forget()
        return self.step

    def measure(self, parameters: list[Any]) -> None:
        """Takes each gradient's norm, if the series needs it, or if the backward pass could not be checked for NaNs."""
        step = self.current()
        unchecked = not self.passes.checked and self.search.found is None
        if not (unchecked or self.is_wanted()) or not readings.possible():
            return
        gradients = readings.gradients_of([parameter for parameter in parameters if id(parameter) not in step.measured])
        if not gradients:
            return
        count = self.queue.read(gradients, functools.partial(self.see, step, self.models.layout().is_alone))
        if count == 0:
            return
        step.measured.update(gradients)
        # A sparse gradient may list an element several times.
        if count < len(gradients) or any(gradient.is_sparse for gradient in gradients.values()):
            step.incomplete = True
        self.pay_for(list(gradients.values()))

    def see(self, step: StepNorm, own: bool, norms: Norms) -> None:
        step.latest.update(norms)
        self.search.see_gradients(first_nan.AFTER_THE_PASSES, norms, own)

    def is_wanted(self) -> bool:
        step = self.step
        if step.has_total:
            return False
        if step.wanted is None:
            layout = self.models.layout()
            reports = layout.is_first_rank if layout.is_whole else steps.current % LOCAL_NORM_STEPS == 0
            step.wanted = reports and time.monotonic() >= self.due_at
        return step.wanted

    def pay_for(self, gradients: list[Any]) -> None:
        rate = GPU_ELEMENTS_PER_SECOND if gradients[0].is_cuda else CPU_ELEMENTS_PER_SECOND
        seconds = sum(gradient.numel() for gradient in gradients) / rate
        if seconds > FREE_SECONDS:
            self.due_at = time.monotonic() + seconds / BUDGET

    def before_update(self, optimizer: Any) -> None:
        parameters = parameters_of(optimizer)
        step = self.current()
        seen_before_clipping = bool(step.measured)
        self.measure(parameters)
        # Clipping leaves no trace when it is compiled.
        if not step.measured or (not seen_before_clipping and is_in_compiled_function()):
            step.incomplete = True
            return
        updated = list(readings.gradients_of(parameters))
        if not step.measured.issuperset(updated):
            step.incomplete = True
            return
        self.queue.read({}, functools.partial(step.count_updated, updated))

    def end_step(self) -> StepNorm:
        step = self.step
        self.step = StepNorm()
        return step


def is_in_compiled_function() -> bool:
    frame: Any = sys._getframe()
    while frame is not None and not frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py"):
        frame = frame.f_back
    return frame is not None


def have_same_gradients(clipped: Any, parameters: list[Any]) -> bool:
    """Says no for a generator, which it must not use up."""
    if not isinstance(clipped, (list, tuple)):
        return False
    if len(clipped) == len(parameters) and all(map(operator.is_, clipped, parameters)):
        return True
    differing = set(map(id, clipped)).symmetric_difference(map(id, parameters))
    return not differing or all(each.grad is None for each in (*clipped, *parameters) if id(each) in differing)
