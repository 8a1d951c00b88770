"""Keeps the probe out of a forked child, such as a data loader, unless the child goes on to join a process group."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import warnings
from typing import Any

from . import parts, reporter, signals

IGNORE_FORK_WARNING = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)


def install() -> None:
    os.register_at_fork(after_in_child=leave_child)
    if sys.version_info >= (3, 12):
        os.register_at_fork(before=hide_fork_warning)


def hide_fork_warning() -> None:
    """Keeps Python from warning of the probe's thread. A script that has threads of its own is still warned."""
    # filterwarnings would make Python repeat every warning that it has shown once.
    with contextlib.suppress(Exception):
        filters: Any = warnings.filters
        if IGNORE_FORK_WARNING in filters:
            filters.remove(IGNORE_FORK_WARNING)
        if threading.active_count() == 1:
            filters.insert(0, IGNORE_FORK_WARNING)


def leave_child() -> None:
    parts.turn_all_off()
    with contextlib.suppress(Exception):
        c10d = sys.modules["torch.distributed.distributed_c10d"]
        if not c10d.is_initialized():
            resume_on_joining(c10d)


def resume_on_joining(c10d: Any) -> None:
    set_default_group = c10d._update_default_pg
    pid = os.getpid()

    def join(*args: Any, **kwargs: Any) -> None:
        c10d._update_default_pg = set_default_group
        set_default_group(*args, **kwargs)
        if os.getpid() == pid:  # A child of this child has wrapped the function again.
            with signals.suppress(Exception):
                resume()

    c10d._update_default_pg = join


def resume() -> None:
    stop = reporter.start()
    parts.turn_all_on()
    # A child of multiprocessing ends without atexit.
    if "multiprocessing.util" in sys.modules:
        sys.modules["multiprocessing.util"].Finalize(None, stop, exitpriority=0)
