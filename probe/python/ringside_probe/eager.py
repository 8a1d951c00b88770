"""Wraps PyTorch's functions in a way that torch.compile does not notice.

While Dynamo traces a wrapper, the wrapper only calls the original, so it adds no graph break and no guard that
can fail. Where the original breaks the graph anyway, the wrapper runs as plain Python, and is never compiled.
"""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any, Callable

import torch

from . import signals
from .parts import Part

Function = Callable[..., Any]

eval_frame: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
set_eval_frame: Function = getattr(eval_frame, "set_eval_frame", lambda callback: None)
is_compiling: Callable[[], bool] = getattr(torch._utils, "is_compiling", lambda: False)
# Releases that have this one deprecate the other.
is_compiling = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", is_compiling)


def never_compile(function: Function) -> Function:
    """Has Dynamo pass over the function's own frame. It may still compile what the function calls."""
    if hasattr(eval_frame, "set_code_exec_strategy"):
        actions = eval_frame._FrameAction
        strategy = eval_frame._FrameExecStrategy(actions.SKIP, actions.DEFAULT)
        eval_frame.set_code_exec_strategy(function.__code__, strategy)
    elif hasattr(eval_frame, "skip_code"):
        eval_frame.skip_code(function.__code__)
    return function


def guard(part: Part, function: Function) -> Function:
    """Like Part.guard, with Dynamo turned off during the call."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return None
        if not part.on:
            return None
        prior = set_eval_frame(None)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            part.fail(error)
            return None
        finally:
            set_eval_frame(prior)

    return never_compile(guarded)


@never_compile
def recover(error: BaseException) -> None:
    """Calls signals.recover with Dynamo turned off. A wrapper calls it with any exception that passes through."""
    prior = set_eval_frame(None)
    try:
        signals.recover(error)
    finally:
        set_eval_frame(prior)


def wrap(original: Function, enter: Function, leave: Function) -> Function:
    """Returns a function that calls the original between enter and leave, both of which come from guard.

    enter gets the arguments. leave gets what enter returned, unless that is None, even if the original raises.
    """

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return original(*args, **kwargs)
        try:
            token = enter(*args, **kwargs)
            try:
                return original(*args, **kwargs)
            finally:
                if token is not None:
                    leave(token)
        except BaseException as error:
            recover(error)
            raise

    return never_compile(wrapper)


class Builtin:
    """Stands in for a function written in C, which does not become a method when a class holds it."""

    __name__: str

    def __init__(self, wrapper: Function) -> None:
        functools.update_wrapper(self, wrapper)
        self.wrapper = wrapper

    @never_compile
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.wrapper(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


def replace_in_module(module: ModuleType, name: str, wrapper: Function) -> None:
    """Also replaces the function where it is defined, since pickle looks for it there."""
    original = getattr(module, name)
    if not hasattr(original, "__get__"):
        wrapper = Builtin(wrapper)
    setattr(module, name, wrapper)
    home = sys.modules.get(wrapper.__module__)
    if getattr(home, wrapper.__name__, None) is original:
        setattr(home, wrapper.__name__, wrapper)


def around(part: Part, owner: Any, name: str, before: Function, after: Function = lambda token: None) -> None:
    """Wraps owner's function, if this PyTorch has it."""
    if not hasattr(owner, name):
        return
    wrapper = wrap(getattr(owner, name), guard(part, before), guard(part, after))
    if isinstance(owner, ModuleType):
        replace_in_module(owner, name, wrapper)
    else:
        setattr(owner, name, wrapper)


def around_virtual(part: Part, owner: Any, name: str, before: Function, after: Function) -> None:
    """Like around, for a C++ method that Python classes may override."""
    if not hasattr(owner, name):
        return
    original = getattr(owner, name)
    enter = guard(part, before)
    leave = guard(part, after)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return original(self, *args, **kwargs)
        token = enter(self, *args, **kwargs)
        try:
            return original(self, *args, **kwargs)
        finally:
            if token is not None:
                leave(token)

    replace_virtual(owner, name, method)


def replace_virtual(owner: Any, name: str, method: Function) -> None:
    """pybind11 takes the new method for an override, and calls it without end unless its code has the same name."""
    if hasattr(method.__code__, "replace"):
        method.__code__ = method.__code__.replace(co_name=name)
    setattr(owner, name, functools.wraps(getattr(owner, name))(never_compile(method)))
