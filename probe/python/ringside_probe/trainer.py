"""Takes what Hugging Face's Trainer logs, with the step that it leaves out of the lines that it prints."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from . import logged
from .parts import Part

SOURCE = "trainer"
# sitecustomize names it too.
MODULE = "transformers.trainer_callback"


class Call(NamedTuple):
    step: int
    logs: dict[str, Any]
    taken: set[str]


def install(part: Part) -> None:
    def hook_callbacks() -> None:
        # A subclass of Trainer that has its own log still calls this.
        logged.hook(part, sys.modules[MODULE].CallbackHandler, "on_log", before_callbacks, after_callbacks)

    part.after_import(MODULE, hook_callbacks)


def before_callbacks(
    handler: Any, args: Any = None, state: Any = None, control: Any = None, logs: Any = None, *_: Any, **__: Any
) -> Call | None:
    """Every rank reports, so that a check sees them all. Its loss is already the mean of all ranks'."""
    step = logged.as_step(state.global_step)
    if step is None or not isinstance(logs, dict):
        return None
    take(step, logs)
    return Call(step, logs, set(logs))


def after_callbacks(call: Call) -> None:
    """Takes what the callbacks have added, such as a perplexity."""
    take(call.step, {name: value for name, value in call.logs.items() if name not in call.taken})


def take(step: int, logs: dict[str, Any]) -> None:
    values = {str(name): value for name, value in logs.items()}
    if "total_flos" in values and "train_loss" in values:
        del values["train_loss"]  # The closing summary has the mean of the whole run, which is no point of a curve.
    if "learning_rate" in values:
        values.setdefault("lr", values["learning_rate"])  # It replaces the series that is read from the printed line.
    logged.record(SOURCE, step, logged.read(values))
