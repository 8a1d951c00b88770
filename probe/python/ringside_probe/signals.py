"""Tells the exceptions of the script's signal handlers from the probe's own. A handler can run in any line."""

from __future__ import annotations

import contextlib
import inspect
import signal
import threading
from types import FrameType
from typing import Any, Callable, Iterator

# Each forgets the calls under way, whose ends the probe may have missed because of a handler's exception.
on_interrupt: list[Callable[[], None]] = []


def is_from_handler(error: BaseException) -> bool:
    # The first entry is the frame that caught the error.
    entry = error.__traceback__.tb_next if error.__traceback__ else None
    if entry is None or threading.get_ident() != threading.main_thread().ident:
        return False
    handlers = [code_of(signal.getsignal(number)) for number in range(1, signal.NSIG)]
    while entry is not None:
        if entry.tb_frame.f_code in handlers or has_handlers_arguments(entry.tb_frame):
            return True
        entry = entry.tb_next
    return False


def code_of(handler: Any) -> Any:
    function = getattr(handler, "func", handler)  # That of a functools.partial.
    return getattr(function, "__code__", None)


def has_handlers_arguments(frame: FrameType) -> bool:
    """Finds a handler that is an object, or that has replaced itself: it gets a number and a frame."""
    arguments = inspect.getargvalues(frame)
    values = [arguments.locals.get(name) for name in arguments.args]
    rest = arguments.locals.get(arguments.varargs or "")
    if type(rest) is tuple:
        values += rest
    kinds = list(map(type, values))
    return (int, FrameType) in zip(kinds, kinds[1:])


def pass_on(error: Exception) -> None:
    """Raises the error if it is a handler's. Every except clause that may run in the script's thread calls it."""
    if is_from_handler(error):
        raise error


@contextlib.contextmanager
def suppress(kind: type[Exception]) -> Iterator[None]:
    """Like contextlib.suppress, but lets a signal handler's exception through."""
    try:
        yield
    except kind as error:
        pass_on(error)


def recover(error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt) or is_from_handler(error):
        for forget in on_interrupt:
            forget()
