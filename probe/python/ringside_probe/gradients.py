"""Reports each step's gradient norm, learning rate and loss scaling, and the first step that had a NaN."""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
from typing import Any

import torch

from . import eager, ending, norms, readings, series, steps
from .first_nan import FirstNaN, nonfinite_keys
from .models import Layout, Models, parameters_of
from .parts import Part
from .passes import Passes

# Overflows are routine until this many steps in a row were skipped, and the scale has fallen below 1.
MOST_SKIPPED_IN_A_ROW = 50


def install(part: Part) -> None:
    Gradients(part).install()


class Update:
    """What the optimizers and the loss scaler were seen to do in one step."""

    def __init__(self) -> None:
        self.lr: Any = None
        self.scaler: Any = None
        self.scaler_states: dict[int, Any] = {}
        # A fused optimizer gets scaled gradients.
        self.still_scaled = False
        self.nonfinite_elements: int | None = None
        # These are set when the step ends.
        self.norm = norms.StepNorm()
        self.checked = False
        self.layout: Layout

    def scalars(self) -> dict[str, Any]:
        """Returns the values that are in tensors."""
        scalars = {"lr": self.lr} if isinstance(self.lr, torch.Tensor) else {}
        if self.scaler is not None:
            scalars["loss_scale"] = self.scaler._scale
        for state in self.scaler_states.values():
            for found_inf in state["found_inf_per_device"].values():
                scalars[f"found_inf {len(scalars)}"] = found_inf
        return scalars

    def record_norm(self, number: int, scale: float | None) -> None:
        norm = self.norm.value()
        if norm is None:
            return
        if self.still_scaled and scale:
            norm /= scale
        if not self.layout.is_whole and not self.norm.has_total:
            if number % norms.LOCAL_NORM_STEPS == 0:
                series.record_own(number, {"local_grad_norm": shorten(norm)})
            return
        if not self.layout.is_first_rank:
            return
        values = {"grad_norm": shorten(norm)}
        elements = 0 if math.isfinite(norm) else self.nonfinite_elements
        if elements is not None:
            values["nonfinite_grads"] = elements
        series.record_run(number, values)


class Gradients:
    def __init__(self, part: Part) -> None:
        self.part = part
        self.models = Models(part)
        self.queue = readings.Readings()
        self.search = FirstNaN(self.models)
        self.passes = Passes(part, self.models, self.queue, self.search)
        self.meter = norms.Meter(self.passes)
        self.update = Update()
        self.scales_loss = False
        self.skipped = 0
        self.skipped_in_a_row = 0

    def install(self) -> None:
        self.passes.install()
        self.meter.install()
        eager.around(self.part, steps.scaler_class(), "step", self.before_scaler_step)
        steps.before_step.append(self.part.guard(self.before_update))
        steps.after_step.append(self.part.guard(self.end_step))
        self.part.on_report(self.search.report)

    def before_scaler_step(self, scaler: Any, optimizer: Any = None, *_: Any, **__: Any) -> None:
        if not scaler.is_enabled():
            return
        self.update.scaler = scaler
        self.update.scaler_states = scaler._per_optimizer_states
        state = scaler._per_optimizer_states.get(id(optimizer))
        if state is None or state["stage"].name == "READY":
            self.meter.current().forget()  # Whatever was measured had not been unscaled.

    def before_update(self, optimizer: Any) -> None:
        self.models.add_optimizer(optimizer)
        self.meter.before_update(optimizer)
        self.check_update(optimizer)
        update = self.update
        if update.lr is None and optimizer.param_groups:
            update.lr = optimizer.param_groups[0].get("lr")
        update.still_scaled = getattr(optimizer, "grad_scale", None) is not None
        if self.meter.step.is_nonfinite() and self.models.layout().is_whole:
            count = count_nonfinite(parameters_of(optimizer))
            if count is not None:
                update.nonfinite_elements = (update.nonfinite_elements or 0) + count

    def check_update(self, optimizer: Any) -> None:
        """Reads the gradients again if they may have had a NaN, since the script may have removed it."""
        # A GPU's readings are not in yet, and a shard gets other ranks' NaNs.
        is_suspect = self.search.sighting is not None or self.queue.waiting or self.passes.sharded
        if is_suspect and self.passes.is_searching():
            parameters = parameters_of(optimizer)
            # A reader that waits for a GPU must not keep the model alive.
            on_gpu = bool(self.queue.waiting) or any(parameter.is_cuda for parameter in parameters)
            reader = functools.partial(self.see_update, None if on_gpu else parameters)
            self.queue.read(readings.gradients_of(parameters), reader, exact=False)

    def see_update(self, parameters: list[Any] | None, sums: readings.Norms) -> None:
        # Finite elements can have an infinite sum.
        if nonfinite_keys(sums) and (parameters is None or count_nonfinite(parameters) != 0):
            self.search.see_update(sums, own=self.models.layout().is_alone)

    def end_step(self, number: int) -> None:
        update = self.update
        if update.scaler is not None and not self.passes.checked and not self.meter.step.measured:
            self.meter.measure(self.models.parameters())  # The update was skipped.
        update.norm = self.meter.end_step()
        update.checked = self.passes.checked or bool(update.norm.measured)
        update.layout = self.models.layout()
        if number == 1:
            # Registered after the probe's last report, so it runs before that.
            atexit.register(self.part.guard(self.end_process))
            # The first step is taken to end with the first update, so other optimizers are not in its norm.
            update.norm.incomplete |= len(self.models.optimizers) > 1
        self.scales_loss = update.scaler is not None
        self.update = Update()
        self.passes.start_step()
        if readings.possible():
            self.queue.read(update.scalars(), functools.partial(self.conclude, number, update))

    def conclude(self, number: int, update: Update, scalars: readings.Norms) -> None:
        scale = scalars.get("loss_scale")
        overflowed = any(value for name, value in scalars.items() if name.startswith("found_inf"))
        self.skipped += overflowed
        self.skipped_in_a_row = self.skipped_in_a_row + 1 if overflowed else 0
        if scale is None:
            self.search.conclude(number, is_sharded=bool(self.passes.sharded))
        elif self.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW and scale < 1:
            self.search.declare(number, self.skipped_in_a_row)
        self.search.end_step(number, update.checked)

        values = {}
        lr = scalars.get("lr", update.lr)
        if isinstance(lr, (int, float)):
            values["lr"] = float(lr)
        if scale is not None:
            values["loss_scale"] = scale
            values["skipped_steps"] = self.skipped
        if not overflowed:
            update.record_norm(number, scale)
        if values and update.layout.is_first_rank:
            series.record_run(number, values)

    def end_process(self) -> None:
        """Reports what a GPU has finished, and a NaN for which the script failed before its update."""
        with contextlib.suppress(RuntimeError):  # The GPU may have failed.
            self.queue.hand_on()
        if self.passes.checked and not self.queue.waiting and not self.scales_loss:
            if ending.read(exiting=True) != ending.NORMALLY:
                self.search.declare(steps.current, skipped=0)
            self.search.end_step(steps.current, checked=True)


def count_nonfinite(parameters: list[Any]) -> int | None:
    """Returns None for gradients on a GPU, which would have to wait."""
    gradients = [each for members in readings.group(readings.gradients_of(parameters)) for each in members.values()]
    if any(gradient.is_cuda for gradient in gradients):
        return None
    return sum(int(gradient.numel()) - int(torch.isfinite(gradient).sum()) for gradient in gradients)


def shorten(value: float) -> float:
    """Keeps the digits that float32 has."""
    return float(f"{value:.7g}")
