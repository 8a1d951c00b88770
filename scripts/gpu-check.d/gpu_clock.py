"""Keeps gpu-check within its time limit, whatever hangs."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class OutOfTime(Exception):
    """A piece of work was cut short."""


class Clock:
    """Marks the environment of every later process, so that even a rank that outlives its worker can be ended."""

    def __init__(self, seconds: float, folder: Path) -> None:
        self.seconds = seconds
        self.folder = folder
        reserve = min(10, seconds / 10)  # for the summary, and for clearing up
        self.end = time.monotonic() + seconds - reserve
        os.environ["GPU_CHECK"] = secrets.token_hex(8)
        self.mark = f"GPU_CHECK={os.environ['GPU_CHECK']}".encode()
        watchdog = threading.Timer(seconds - reserve / 3, self.give_up)
        watchdog.daemon = True
        watchdog.start()

    def left(self) -> float:
        return self.end - time.monotonic()

    @contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        """Raises OutOfTime inside the block, after so long or when no time is left."""
        seconds = max(min(seconds, self.left()), 0.01)

        def interrupt(*_: object) -> None:
            raise OutOfTime(f"it did not end in {seconds:.0f} s")

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def end_processes(self) -> None:
        """Goes over them several times, since one may start another as it is ended."""
        for _ in range(3):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):
                    if self.mark in (process / "environ").read_bytes().split(b"\0"):
                        os.kill(int(process.name), signal.SIGKILL)

    def give_up(self) -> None:
        """For a process that is stuck in the driver, which cannot even be waited for."""
        print(f"FAILED  gpu-check: something could not be stopped within {self.seconds:.0f} s", flush=True)
        threading.Timer(1, os._exit, [1]).start()  # even reading such a process's environment can block
        self.end_processes()
        shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(1)
