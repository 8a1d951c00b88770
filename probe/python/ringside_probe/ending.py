"""Tells how the script ended, in the words of wire.Ending."""

from __future__ import annotations

import re
import sys
import threading
from typing import Any

from . import eager
from .parts import Part

NORMALLY = "normally"
IN_CALL = "in-call"
IN_ERROR = "in-error"

# Older versions raise a plain RuntimeError. gloo's begin with the path of its source file.
CALL_FAILED = re.compile(r"gloo/transport|NCCL error|Timed out initializing process group|Socket Timeout")
MOST_CAUSES = 5

# How the script last called sys.exit.
_exit = NORMALLY


def install(part: Part) -> None:
    eager.around(part, sys, "exit", note_exit)


def note_exit(status: Any = None, *_: Any, **__: Any) -> None:
    """Launchers such as torch.multiprocessing.spawn catch an exception, and exit while they handle it."""
    global _exit
    if threading.get_ident() != threading.main_thread().ident:
        return
    if status is None or (isinstance(status, int) and status == 0):
        _exit = NORMALLY
    elif _exit == NORMALLY:
        _exit = classify(sys.exc_info()[1])


def classify(error: BaseException | None) -> str:
    for _ in range(MOST_CAUSES):
        if error is None:
            break
        if isinstance(error, RuntimeError) and is_from_call(error):
            return IN_CALL
        error = error.__cause__ or error.__context__
    return IN_ERROR


def is_from_call(error: RuntimeError) -> bool:
    if type(error).__name__ in ("DistBackendError", "DistNetworkError", "DistStoreError"):
        return True
    return any(isinstance(text, str) and CALL_FAILED.search(text) for text in error.args)


def read(exiting: bool) -> str:
    """Returns "" while the script runs."""
    uncaught = getattr(sys, "last_value", None)
    if uncaught is not None and (exiting or not threading.main_thread().is_alive()):
        return classify(uncaught)
    return _exit if exiting else ""
