"""The probe's thread, which writes what the parts have seen to the files that the worker reads."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import itertools
import json
import os
import signal
import threading
import time
from typing import Any, Callable

from . import identity, parts, paths, series, stacks

PERIOD_SECONDS = 1.0
# How long the process's exit may wait for the last report. That normally takes a few milliseconds.
EXIT_SECONDS = 2.0
# Some builds of Python lack Linux's name for it.
CLOCK_BOOTTIME = 7

# What users have asked for, as the worker last wrote it.
asks: dict[str, Any] = {}
# The path of this process's files, without their endings.
files = ""
# Has the thread report now. A part calls it for what must not be lost if the process is killed.
hurry: Callable[[], None] = lambda: None


class Reporter:
    def __init__(self) -> None:
        self.identity = identity.of_process()
        self.path, descriptor = claim_files()
        self.dumper = stacks.Dumper(descriptor)
        self.exiting = False
        self.woken = threading.Event()
        self.finished = threading.Event()
        self.errors: dict[str, str] = {}
        self.frames: list[dict[str, Any]] = []
        self.position: Any = None
        self.moved_at = time.monotonic()

    def run(self) -> None:
        try:
            # A signal that the script blocks, to wait for it, would otherwise be delivered here.
            signal.pthread_sigmask(signal.SIG_BLOCK, set(signal.Signals) - {signal.SIGSEGV, signal.SIGBUS})
            self.report_until_exit()
        except Exception as error:
            parts.turn_all_off()
            # The last state would make the rank look hung.
            self.write(json.dumps({"pid": os.getpid(), "off": {"probe": parts.describe(error)}}))
        finally:
            self.finished.set()

    def report_until_exit(self) -> None:
        exiting = False
        while not identity.is_data_loader():
            self.report(exiting)
            if exiting:
                return
            self.woken.wait(PERIOD_SECONDS)
            self.woken.clear()
            exiting = self.exiting
        parts.turn_all_off()
        for ending in (".stack", ".json"):
            with contextlib.suppress(OSError):
                os.remove(self.path + ending)

    def stop(self) -> None:
        """Ends the thread before Python does, which aborts the process if the thread is inside PyTorch."""
        if os.getpid() != self.identity["pid"]:
            return
        self.exiting = True
        self.woken.set()
        with contextlib.suppress(BaseException):  # Python would print a KeyboardInterrupt.
            self.finished.wait(EXIT_SECONDS)
        parts.turn_all_off()

    def report(self, exiting: bool) -> None:
        with contextlib.suppress(Exception), open(os.path.join(paths.folder, "asks"), "rb") as file:
            asks.update(json.load(file))
        state = self.observe(exiting)
        try:
            series.flush(state["world_rank"])
        except Exception as error:
            self.errors["series"] = parts.describe(error)
        self.write(self.encode(state))

    def write(self, text: str) -> None:
        try:
            with open(self.path + ".new", "wb") as new:
                new.write(text.encode())
            os.replace(self.path + ".new", self.path + ".json")
        except OSError:
            # A full disk may have room again next time. Until then the rank must not look silent.
            with contextlib.suppress(OSError):
                os.utime(self.path + ".json")

    def observe(self, exiting: bool) -> dict[str, Any]:
        """Starts from what the process's variables say. The parts correct that."""
        state = {**self.identity, **identity.of_rank(), "exiting": exiting}
        state["frames"] = stacks.uncaught_exception() if exiting else stacks.script()
        for part in parts.everything:
            for fill in part.reporters:
                fill(state)
        if state["frames"]:
            self.frames = state["frames"]
        else:
            state["frames"] = self.frames
            state["frames_are_old"] = True
        state.setdefault("still_seconds", self.still_seconds(state))
        state["uptime"] = time.clock_gettime(CLOCK_BOOTTIME)
        state["dump_signal"] = 0 if exiting else self.dumper.usable_signal()
        return state

    def still_seconds(self, state: dict[str, Any]) -> float:
        groups = [(group.get("issued"), group.get("completed")) for group in state.get("groups") or []]
        position = (state.get("step"), groups)
        if position != self.position:
            self.position = position
            self.moved_at = time.monotonic()
        return round(time.monotonic() - self.moved_at, 1)

    def encode(self, state: dict[str, Any]) -> str:
        """Leaves out a field that JSON cannot hold, and says so."""
        fields = {}
        for name, value in state.items():
            try:
                fields[name] = json.dumps(value, allow_nan=False)
            except (TypeError, ValueError) as error:
                self.errors[name] = parts.describe(error)
        failed = {part.name: part.error for part in parts.everything if part.error}
        fields["off"] = json.dumps({**self.errors, **failed})
        return "{" + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}"


def claim_files() -> tuple[str, int]:
    """Returns the path of this process's files without their endings, and its open file for stack dumps.

    They are named by the pid, which a process in another container may have too.
    """
    path = first = os.path.join(paths.folder, str(os.getpid()))
    suffixes = itertools.count(2)
    while True:
        try:
            return path, os.open(path + ".stack", os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o644)
        except FileExistsError:
            path = f"{first}-{next(suffixes)}"


def start() -> Callable[[], None]:
    """Returns the function that ends the thread, which atexit calls."""
    global files, hurry
    reporter = Reporter()
    files = reporter.path
    hurry = reporter.woken.set
    # Unlike one from threading, this thread does not show in the script's own list of threads.
    _thread.start_new_thread(reporter.run, ())
    atexit.register(reporter.stop)
    return reporter.stop
