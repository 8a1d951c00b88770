"""Counts the optimizer's steps, and tells the other parts of each."""

from __future__ import annotations

from typing import Any, Callable

from .parts import Part

# The step under way, from 1.
current = 1
# Each is called in the script's thread, with the optimizer, before it changes the parameters.
before_step: list[Callable[[Any], None]] = []
# Each is called in the script's thread, with the number of the step that has just ended.
after_step: list[Callable[[int], None]] = []


def install(part: Part) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

    register_optimizer_step_pre_hook(part.guard(begin))
    register_optimizer_step_post_hook(part.guard(end))
    part.on_report(report)


def begin(optimizer: Any, *_: Any) -> None:
    for listener in before_step:
        listener(optimizer)


def end(*_: Any) -> None:
    global current
    current += 1
    for listener in after_step:
        listener(current - 1)


def report(state: dict[str, Any]) -> None:
    state["step"] = current - 1
    if current > 1:
        state["trains"] = True
