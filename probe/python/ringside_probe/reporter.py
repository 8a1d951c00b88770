"""The probe's thread, which writes what the parts have seen to the files that the worker reads."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import json
import os
import threading
import time
from typing import Any

from . import parts, series, stacks

PERIOD_SECONDS = 1.0
# How long the process's exit may wait for the last report.
EXIT_SECONDS = 0.5

# What users have asked for, as the worker last wrote it.
asks: dict[str, Any] = {}


class Reporter:
    def __init__(self) -> None:
        self.folder = os.environ["RINGSIDE_PROBE_DIR"]
        self.pid = os.getpid()
        self.exiting = threading.Event()
        self.finished = threading.Event()
        self.position: Any = None
        self.moved_at = time.monotonic()

    def run(self) -> None:
        exiting = False
        while not exiting:
            exiting = self.exiting.wait(PERIOD_SECONDS)
            with contextlib.suppress(Exception):  # A full disk may have room again next time.
                self.report()
        self.finished.set()

    def stop(self) -> None:
        """Ends the thread before Python does, which aborts the process if the thread is inside PyTorch."""
        if os.getpid() == self.pid:
            self.exiting.set()
            self.finished.wait(EXIT_SECONDS)

    def report(self) -> None:
        with contextlib.suppress(FileNotFoundError), open(os.path.join(self.folder, "asks")) as file:
            asks.update(json.load(file))
        state = self.observe()
        path = os.path.join(self.folder, f"{self.pid}.json")
        with open(path + ".new", "w") as file:
            json.dump(state, file)
        os.replace(path + ".new", path)
        series.flush(state["world_rank"])

    def observe(self) -> dict[str, Any]:
        """Starts from what the process's variables say. The parts correct that."""
        rank = os.environ.get("RANK", "")
        state: dict[str, Any] = {"pid": self.pid, "world_rank": int(rank) if rank.isdigit() else 0}
        state["frames"] = stacks.main_thread()
        for part in parts.everything:
            for fill in part.reporters:
                fill(state)
        state["off"] = {part.name: part.error for part in parts.everything if part.error}
        position = (state.get("step"), [(g["issued"], g["completed"]) for g in state.get("groups", [])])
        if position != self.position:
            self.position = position
            self.moved_at = time.monotonic()
        state.setdefault("still_seconds", round(time.monotonic() - self.moved_at, 1))
        return state


def start() -> None:
    reporter = Reporter()
    # Unlike one from threading, this thread does not show in the script's own list of threads.
    _thread.start_new_thread(reporter.run, ())
    atexit.register(reporter.stop)
