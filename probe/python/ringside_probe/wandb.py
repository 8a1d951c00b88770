"""Takes what a script passes to wandb.log or a run's log.

wandb.init binds wandb.log anew, and a script may have kept either under a name of its own before the probe started.
So the hooks are on what those functions call.
"""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Mapping
from typing import Any, Callable

from . import eager, logged, scalars
from .parts import Part

SOURCE = "wandb"
# Keys that hold the script's own step, the most telling first. Any key that ends in /global_step comes second.
STEP_KEYS = ("global_step", "_step", "step", "train/step", "train_step", "iteration", "iter")
MOST_DEPTH = 8
MOST_KEYS = 20_000


class History:
    """Gives each value its step. As in wandb, values gather in a row until a call commits it."""

    def __init__(self) -> None:
        self.run: Callable[[], Any] = lambda: None
        # The step that wandb gives the open row, and the one that a key in that row states.
        self.step = 0
        self.stated_step: int | None = None
        self.row: scalars.Scalars = {}
        # Once the script has passed a step, wandb counts on from it.
        self.only_counts = True

    def before_log(self, run: Any, data: Any = None, step: Any = None, commit: Any = None, *_: Any, **__: Any) -> None:
        self.follow(run)
        # A run that resumes does not start from 0. Older versions have the second name.
        own = vars(run)
        self.step = logged.as_step(own.get("_local_step", own.get("_step"))) or self.step
        self.add(data, step, commit)

    def before_summary_update(self, summary: Any) -> None:
        """A disabled run's log does nothing but pass its data here. The other arguments are in its frame."""
        frame = logged.caller()
        is_wandbs = frame.f_globals.get("__name__", "").startswith("wandb.")
        if not is_wandbs or frame.f_code.co_name not in ("log", "<lambda>"):
            return
        arguments = inspect.getargvalues(frame)
        given = dict(zip(("step", "commit"), arguments.locals.get(arguments.varargs or "", ())))
        given.update(arguments.locals.get(arguments.keywords or "", {}))
        self.follow(summary)
        self.add(arguments.locals.get("data"), given.get("step"), given.get("commit"))

    def follow(self, run: Any) -> None:
        if self.run() is not run:
            self.close_row()
            self.run = weakref.ref(run)
            self.only_counts = True
            self.step = 0

    def add(self, data: Any, given_step: Any, commit: Any) -> None:
        if not isinstance(data, Mapping):
            return
        values: dict[str, Any] = {}
        flatten(data, "", MOST_DEPTH, values)
        stated_step = take_step(values)
        numbers = logged.read({name: value for name, value in values.items() if not name.startswith("_")})
        step = None if given_step is None else logged.as_step(given_step)
        if step is None:
            self.add_to_row(numbers, stated_step)
        else:
            self.close_row()
            self.step = max(self.step, step)
            self.only_counts = False
            logged.record(SOURCE, step, numbers)
        if commit or (commit is None and step is None):
            self.close_row()
            self.step += 1

    def add_to_row(self, numbers: scalars.Scalars, stated_step: int | None) -> None:
        is_another_step = self.stated_step is not None and stated_step not in (None, self.stated_step)
        if is_another_step or len(self.row) > MOST_KEYS:
            self.close_row()
        self.row.update(numbers)
        if stated_step is not None:
            self.stated_step = stated_step

    def close_row(self) -> None:
        row = self.row
        step = self.step if self.stated_step is None else self.stated_step
        counted = self.only_counts and self.stated_step is None
        self.row = {}
        self.stated_step = None
        logged.record(SOURCE, step, row, counted)

    def report(self, state: dict[str, Any]) -> None:
        if state["exiting"]:
            self.close_row()


def flatten(data: Mapping[Any, Any], prefix: str, depth: int, into: dict[str, Any]) -> None:
    """Joins the keys of nested dictionaries with dots, as wandb does."""
    for key, value in data.items():
        if len(into) >= MOST_KEYS:
            logged.note_loss(f"a call of wandb.log had more than {MOST_KEYS} values")
            return
        name = f"{prefix}{key}"
        if not isinstance(value, dict) or "_type" in value:  # That key marks an image or the like.
            into[name] = value
        elif depth > 1:
            into[name] = None  # It counts, so that a dictionary which holds itself meets the bound.
            flatten(value, name + ".", depth - 1, into)
        else:
            logged.note_loss(f"a call of wandb.log had dictionaries more than {MOST_DEPTH} deep")


def take_step(values: dict[str, Any]) -> int | None:
    """Removes the key that states the step, and returns that step."""
    prefixed = [name for name in values if name.endswith(("/global_step", ".global_step"))]
    for name in (STEP_KEYS[0], *prefixed, *STEP_KEYS[1:]):
        step = logged.as_step(values[name]) if name in values else None
        if step is not None:
            del values[name]
            return step
    return None


def install(part: Part) -> None:
    history = History()

    def hook_runs() -> None:
        logged.hook(part, sys.modules["wandb.sdk.wandb_run"].Run, "_log", history.before_log)

    def hook_disabled_runs() -> None:
        before = eager.guard(part, history.before_summary_update)

        # Dynamo traces this call of dict.update. It would break the graph at that of eager.around.
        def update(*args: Any, **kwargs: Any) -> None:
            before(args[0])
            dict.update(*args, **kwargs)

        sys.modules["wandb.sdk.lib.disabled"].SummaryDisabled.update = eager.never_compile(update)

    part.after_import("wandb.sdk.wandb_run", hook_runs)
    part.after_import("wandb.sdk.lib.disabled", hook_disabled_runs)
    part.on_report(history.report)
