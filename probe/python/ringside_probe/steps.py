"""Counts the training steps, and tells the other parts of each.

It wraps each optimizer class's step. PyTorch's global hooks would miss compiled optimizers and run before a closure
has made the gradients, and versions before 2.0 lack them.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable

import torch

from . import eager, signals
from .eager import is_compiling
from .parts import Part

# The step under way, from 1.
current = 1
# Each is called in the script's thread, with the optimizer, once the gradients are there and before it changes the
# parameters. An optimizer that another one calls is left out, and so is an update that a GradScaler skips.
before_step: list[Callable[[Any], None]] = []
# Each is called in the script's thread, once a step, with the number of the step that has just ended.
after_step: list[Callable[[int], None]] = []
# Each is called when a DataLoader is asked for a batch, and before the forward passes without gradients that the timer sees.
on_batch: list[Callable[[], None]] = []
# The optimizer that last updated its parameters, as a weak reference.
last_optimizer: Callable[[], Any] = lambda: None


def finish_step() -> None:
    global current
    current += 1
    for listener in after_step:
        listener(current - 1)


def announce_batch() -> None:
    for listener in on_batch:
        listener()


class Cycle:
    """Finds where a step ends, in a script that may have several optimizers.

    A step ends once all optimizers of the step before have updated, or else when one of them comes again.
    """

    def __init__(self) -> None:
        self.expected: weakref.WeakSet[Any] = weakref.WeakSet()
        self.updated: weakref.WeakSet[Any] = weakref.WeakSet()
        # Those that first came just after the last step's end, and were taken for a part of that step.
        self.newcomers: weakref.WeakSet[Any] = weakref.WeakSet()

    def begin(self, optimizer: Any) -> None:
        if optimizer in self.newcomers:
            # It came twice before the others came once, so it has replaced them, and its first update was a step.
            self.updated.update(self.newcomers)
        if optimizer in self.updated:
            self.finish()

    def end(self, optimizer: Any) -> None:
        if self.expected and not self.updated and optimizer not in self.expected:
            self.expected.add(optimizer)
            self.newcomers.add(optimizer)
            return
        self.newcomers.clear()
        self.updated.add(optimizer)
        if len(self.updated) >= len(self.expected) and self.updated >= self.expected:
            self.finish()

    def finish(self) -> None:
        self.expected, self.updated = self.updated, self.expected
        self.updated.clear()
        self.newcomers.clear()
        finish_step()


class Updates:
    """Follows the calls of optimizers' step, which may be nested."""

    def __init__(self, part: Part) -> None:
        self.cycle = Cycle()
        self.count = 0
        self.inside = False
        self.enter = eager.guard(part, self.begin)
        self.announce = eager.guard(part, announce)
        self.leave = eager.guard(part, self.end)

    def watch(self, optimizer: Any) -> None:
        """Wraps the step of an optimizer's class, once PyTorch has put its own wrapper there."""
        owner = type(optimizer)
        step = owner.step
        if getattr(step, "counts_steps", False):
            return
        wrapper: Any = self.wrap(step)
        if hasattr(step, "__wrapped__"):
            # PyTorch 2.1's compiler takes off the outermost wrapper, and means its own.
            wrapper.__wrapped__ = self.wrap(step.__wrapped__)
        owner.step = wrapper

    def wrap(self, original: eager.Function) -> eager.Function:
        enter = self.enter
        announce = self.announce
        leave = self.leave

        @functools.wraps(original)
        def step(*args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return original(*args, **kwargs)
            if not args or self.inside:
                return original(*args, **kwargs)
            optimizer = args[0]
            updated = False
            try:
                if not enter(optimizer):
                    return original(*args, **kwargs)
                if callable(kwargs.get("closure")):
                    kwargs["closure"] = announce_after(kwargs["closure"], optimizer, announce)
                elif len(args) == 2 and callable(args[1]) and takes_closure(original):
                    args = (optimizer, announce_after(args[1], optimizer, announce))
                else:
                    announce(optimizer)
                result = original(*args, **kwargs)
                updated = True
                return result
            finally:
                self.inside = False  # A signal handler's exception may keep leave from running.
                leave(optimizer, updated)

        step.counts_steps = True  # type: ignore[attr-defined]
        return eager.never_compile(step)

    def begin(self, optimizer: Any) -> bool:
        """Returns whether this is the outermost call."""
        if self.inside:
            return False
        self.inside = True
        self.cycle.begin(optimizer)
        return True

    def end(self, optimizer: Any, updated: bool) -> None:
        global last_optimizer
        self.inside = False
        if updated:
            self.count += 1
            last_optimizer = weakref.ref(optimizer)
            self.cycle.end(optimizer)

    def forget_call(self) -> None:
        self.inside = False

    def before_scaler(self, scaler: Any, optimizer: Any = None, *args: Any, **kwargs: Any) -> tuple[Any, int] | None:
        return None if optimizer is None else (optimizer, self.count)

    def after_scaler(self, before: tuple[Any, int]) -> None:
        """Counts an update that was skipped for an overflow, as the script's own loop does."""
        optimizer, count = before
        if self.count != count:
            return
        if not getattr(type(optimizer).step, "counts_steps", False):
            # Accelerate's and Lightning's wrappers keep the real optimizer in this attribute.
            optimizer = getattr(optimizer, "optimizer", optimizer)
        if self.begin(optimizer):
            self.end(optimizer, True)


def announce(optimizer: Any) -> None:
    for listener in before_step:
        listener(optimizer)


@eager.never_compile
def takes_closure(step: Any) -> bool:
    while hasattr(step, "__wrapped__"):
        step = step.__wrapped__
    return hasattr(step, "__code__") and step.__code__.co_varnames[1:2] == ("closure",)


@eager.never_compile
def announce_after(closure: eager.Function, optimizer: Any, announce: eager.Function) -> eager.Function:
    """Returns a closure that announces the update after its first call, which makes the gradients."""
    waiting = [optimizer]

    def announcing(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return closure(*args, **kwargs)
        result = closure(*args, **kwargs)
        if waiting:
            announce(waiting.pop())
        return result

    return eager.never_compile(announcing)


def scaler_class() -> Any:
    """Returns the base of all GradScalers, or None before PyTorch 1.6."""
    for package in (torch, torch.cuda):
        scaler = getattr(getattr(package, "amp", None), "GradScaler", None)
        if scaler is not None:
            return scaler
    return None


def install(part: Part) -> None:
    updates = Updates(part)
    signals.on_interrupt.append(updates.forget_call)
    base = torch.optim.Optimizer
    # The constructor and unpickling both call one of these, by version, to put PyTorch's own wrapper around step.
    names = [name for name in ("_patch_step_function", "_hook_for_profile") if hasattr(base, name)]
    for name in names or ["__init__", "__setstate__"]:
        eager.around(part, base, name, lambda optimizer, *_, **__: optimizer, updates.watch)
    eager.around(part, scaler_class(), "step", updates.before_scaler, updates.after_scaler)
    part.on_report(report)


def report(state: dict[str, Any]) -> None:
    state["step"] = current - 1
    if current > 1:
        state["trains"] = True
