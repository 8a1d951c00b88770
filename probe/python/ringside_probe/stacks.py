"""Reads where the main thread stands."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys
import threading
from types import FrameType
from typing import Any

MOST_FRAMES = 100
OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
MOST_DUMP_BYTES = 1 << 20


def is_library(path: str) -> bool:
    return path.startswith((STANDARD_LIBRARY, "<frozen")) or "/site-packages/" in path or "/dist-packages/" in path


def describe(calls: list[tuple[FrameType, int | None]]) -> list[dict[str, Any]]:
    """Leaves out the probe's own frames."""
    frames: list[dict[str, Any]] = []
    for frame, line in calls:
        path = frame.f_code.co_filename
        if not path.startswith(OWN_FOLDER):
            function = frame.f_code.co_name
            frames.append({"file": path, "line": line or 0, "function": function, "library": is_library(path)})
    return frames[:MOST_FRAMES]


def current_frames() -> dict[int, FrameType]:
    if sys.version_info[:2] != (3, 11) or not gc.isenabled():
        return sys._current_frames()
    # Python 3.11 can deadlock if it collects garbage inside this call.
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        gc.enable()


def main_thread() -> list[dict[str, Any]]:
    """Returns its frames, innermost first."""
    calls: list[tuple[FrameType, int | None]] = []
    frame = current_frames().get(threading.main_thread().ident or 0)
    while frame is not None:
        calls.append((frame, frame.f_lineno))
        frame = frame.f_back
    if calls and calls[-1][0].f_code.co_filename.startswith(OWN_FOLDER):
        return []  # The script has ended, and atexit has called the probe.
    return describe(calls)


def uncaught_exception() -> list[dict[str, Any]]:
    """Returns where the exception that ended the script was raised, innermost first."""
    calls: list[tuple[FrameType, int | None]] = []
    entry = getattr(sys, "last_traceback", None)
    while entry is not None:
        calls.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return describe(calls[::-1])


def script() -> list[dict[str, Any]]:
    """Returns the main thread's frames, or the exception's once that has ended the script and threads are left."""
    frames = main_thread()
    waits_for_threads = bool(frames) and frames[-1]["function"] == "_shutdown"
    if waits_for_threads:
        return uncaught_exception() or frames
    return frames


class Dumper:
    """Has faulthandler write the main thread's stack when the worker signals it. That works without the GIL."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.file = os.fstat(descriptor)
        self.number = signal.SIGRTMAX - 7
        self.registered = False
        if signal.getsignal(self.number) not in (signal.SIG_DFL, signal.SIG_IGN):
            return
        faulthandler.unregister(self.number)  # A forked child has its parent's.
        try:
            # At exit faulthandler puts back what it found, and a late signal must not kill the process.
            signal.signal(self.number, signal.SIG_IGN)
        except ValueError:  # Only the main thread may.
            return
        faulthandler.register(self.number, descriptor, all_threads=False)
        self.registered = True

    def usable_signal(self) -> int:
        """Returns 0 once the script has taken the signal or closed the file."""
        if not self.registered or signal.getsignal(self.number) != signal.SIG_IGN:
            return 0
        try:
            now = os.fstat(self.descriptor)
        except OSError:
            return 0
        if not os.path.samestat(now, self.file):
            return 0
        if now.st_size > MOST_DUMP_BYTES:
            os.ftruncate(self.descriptor, 0)
        return self.number
