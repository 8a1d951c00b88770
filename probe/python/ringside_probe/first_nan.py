"""Keeps what a rank saw of NaNs and infinities during a step, until one reaches an update."""

from __future__ import annotations

import math
import time
from typing import Any

from . import names, reporter
from .models import Models, alive
from .readings import Norms

# The values of wire.NonfinitePlace.
INPUT = "input"
OUTPUT = "output"
LOSS = "loss"
RECEIVED = "received"
GRADIENT = ""

# The pass of gradients that were read when the backward passes were over.
AFTER_THE_PASSES = -1


def nonfinite_keys(norms: Norms) -> set[Any]:
    if math.isfinite(sum(norms.values())):
        return set()
    return {key for key, norm in norms.items() if not math.isfinite(norm)}


class Sighting:
    """The first value of a step that was not finite, and the first gradients that were not."""

    def __init__(self, place: str, backward_pass: int, own: bool) -> None:
        self.place = place
        self.backward_pass = backward_pass
        self.own = own
        self.parameters: set[int] = set()
        self.parameters_pass: int | None = None
        # Whether an optimizer was given such gradients.
        self.applied = False


class FirstNaN:
    """Receives norms in the order of the script's work. On a GPU that is a step or two after the work."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self.sighting: Sighting | None = None
        self.found: dict[str, Any] | None = None
        self.found_at = 0.0
        # The latest NaN that went into a reduce-scatter, and so may have reached only another rank's update.
        self.scattered: dict[str, Any] | None = None
        self.checked_step = 0

    def see_values(self, place: str, backward_pass: int, norms: Norms) -> None:
        if self.sighting is None and nonfinite_keys(norms):
            self.sighting = Sighting(place, backward_pass, own=place != RECEIVED)

    def see_gradients(self, backward_pass: int, norms: Norms, own: bool = True) -> None:
        parameters = nonfinite_keys(norms)
        if not parameters:
            return
        if self.sighting is None:
            self.sighting = Sighting(GRADIENT, max(backward_pass, 0), own)
        if self.sighting.parameters_pass in (None, backward_pass):
            self.sighting.parameters_pass = backward_pass
            self.sighting.parameters |= parameters

    def see_accumulated_gradients(self, backward_pass: int, norms: Norms) -> None:
        """A NaN stays in a sum. If it has gone, the script threw the gradients away, as its own loss scaler would."""
        earlier = self.sighting.parameters if self.sighting else None
        if earlier and all(math.isfinite(norms.get(parameter, math.nan)) for parameter in earlier):
            self.sighting = None
        self.see_gradients(backward_pass, norms)

    def has_gradients(self) -> bool:
        return self.sighting is not None and bool(self.sighting.parameters)

    def see_leftovers(self, norms: Norms) -> None:
        """Takes the gradients between two passes. If none is left, the script has skipped the batch."""
        if self.has_gradients() and not any(norms.values()):
            self.sighting = None

    def see_update(self, norms: Norms, own: bool) -> None:
        """Takes an optimizer's gradients, some of which are not finite."""
        if not self.has_gradients():  # Clipping may have spread it since.
            self.see_gradients(AFTER_THE_PASSES, norms, own)
        if self.sighting is not None:
            self.sighting.applied = True

    def conclude(self, step: int, is_sharded: bool) -> None:
        """Reports the step's sighting, if it reached an update."""
        if self.sighting is None or self.found is not None:
            return
        if self.sighting.applied:
            self.declare(step, skipped=0)
        elif is_sharded and self.has_gradients():
            self.scattered = self.describe(self.sighting, step, skipped=0)

    def declare(self, step: int, skipped: int) -> None:
        """Reports the step's sighting, if it reached a gradient."""
        if self.sighting is None or self.found is not None or not self.has_gradients():
            return
        self.found_at = time.monotonic()
        self.found = self.describe(self.sighting, step, skipped)
        # The script is about to print a loss of NaN, for which its attempt may be ended.
        reporter.hurry()

    def describe(self, sighting: Sighting, step: int, skipped: int) -> dict[str, Any]:
        return {
            "step": step,
            "tensor": names.last_of(sighting.parameters, alive(self.models.replicas))[-1000:],
            "tensors": len(sighting.parameters),
            "own": sighting.own,
            "place": sighting.place,
            "pass": sighting.backward_pass,
            "whole": self.models.layout().is_whole,
            "skipped": skipped,
        }

    def end_step(self, step: int, checked: bool) -> None:
        self.sighting = None
        if checked or self.found is not None:
            self.checked_step = step

    def report(self, state: dict[str, Any]) -> None:
        # In this order, so that a report never has a bad step as checked without what was found in it.
        state["checked_step"] = self.checked_step
        if self.scattered is not None:
            state["scattered"] = self.scattered
        if self.found is not None:
            state["nonfinite"] = {**self.found, "seconds": round(time.monotonic() - self.found_at)}
