"""Records a few steps with PyTorch's profiler, when a user asks."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import threading
import time
import warnings
import weakref
from typing import Any, Iterator

import torch

from . import devices, eager, paths, reporter, signals, steps
from .parts import Part, describe

# Above the level of every message of Kineto, the profiler's library.
KINETO_SILENT = "10"
# The fastest, since the rank waits for it.
GZIP_LEVEL = 1
# A recording is held in memory, so it is cut short after this long.
LONGEST_SECONDS = 60


def install(part: Part) -> None:
    profiler = Profiler(part)
    steps.after_step.append(part.guard(profiler.after_step))
    steps.on_batch.append(part.guard(profiler.stop_if_overdue))
    part.on_report(profiler.report)
    for name, start in (("profile", "_prepare_trace"), ("emit_nvtx", "__enter__"), ("emit_itt", "__enter__")):
        owner = getattr(torch.autograd.profiler, name, None)
        if owner is not None:
            eager.around(part, owner, start, profiler.give_way)
            eager.around(part, owner, "__exit__", profiler.note_end)


class Profiler:
    """A process can run one profiler at a time, and only the thread that started it can stop it."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.world_rank: int | None = None
        # The last ask that was taken up, and the step with which its recording ends.
        self.ask: dict[str, Any] = {"number": 0}
        self.last_step = 0
        self.recording: Any = None
        self.started_at = 0.0
        self.thread = 0
        self.starting = False
        # The script's own profilers. One that is warming up is not yet enabled, but already owns Kineto.
        self.scripts: weakref.WeakSet[Any] = weakref.WeakSet()
        self.progress: dict[str, Any] | None = None

    def report(self, state: dict[str, Any]) -> None:
        self.world_rank = state["world_rank"]
        if self.progress is not None:
            state["profile"] = self.progress

    def after_step(self, step: int) -> None:
        if self.recording is not None:
            if step >= self.last_step:
                self.finish()
            self.stop_if_overdue()
            return
        ask = reporter.asks.get("profile")
        if ask is None or ask["number"] == self.ask["number"] or self.world_rank not in ask["world_ranks"]:
            return
        self.ask = ask
        self.last_step = step + ask["steps"]
        try:
            if self.claim():
                self.start()
        except Exception as error:
            self.end(error=describe(error))
            signals.pass_on(error)

    def outcome_path(self) -> str:
        return os.path.join(paths.folder, f"profile-{self.ask['number']}-{self.world_rank}")

    def claim(self) -> bool:
        """Returns whether this process is the first to take up the ask. One after a restart repeats the first's outcome."""
        with contextlib.suppress(FileExistsError), open(self.outcome_path(), "x"):
            return True
        self.progress = {"number": self.ask["number"], "error": "its process ended before it had written the trace"}
        with signals.suppress(ValueError), open(self.outcome_path()) as file:
            self.progress = json.load(file)
        return False

    def stop_if_overdue(self) -> None:
        if self.recording is None or threading.get_ident() != self.thread:
            return
        if time.monotonic() - self.started_at < LONGEST_SECONDS:
            return
        asked = self.ask["steps"]
        recorded = asked - (self.last_step - steps.current + 1)
        self.finish(f"it was stopped after {LONGEST_SECONDS} s, with {recorded} of {asked} steps")

    def start(self) -> None:
        if not hasattr(torch.autograd.profiler.profile, "_prepare_trace"):
            self.end(error=f"PyTorch {torch.__version__} is too old to be profiled; that needs 1.9")
            return
        if self.scripts or torch.autograd._profiler_enabled():
            self.end(error="the script's own profiler is on")
            return
        activities = [torch.profiler.ProfilerActivity.CPU]
        if torch.cuda.is_initialized():
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        self.starting = True
        try:
            with silence(), devices.select_used():
                recording = torch.profiler.profile(activities=activities)
                recording.__enter__()
        finally:
            self.starting = False
        self.recording = recording
        self.started_at = time.monotonic()
        self.thread = threading.get_ident()
        # Registered after the probe's last report, so it runs before that.
        atexit.register(self.part.guard(self.finish))

    def finish(self, cut_short: str = "") -> None:
        """Stops the recording, if there is one, and saves it."""
        if self.recording is None:
            return
        artifact = f"{self.ask['folder']}/rank-{self.world_rank}.json.gz"
        try:
            with silence():
                save(self.stop(), os.path.join(paths.artifacts, artifact))
        except Exception as error:
            self.end(error=describe(error))
            signals.pass_on(error)
        else:
            self.end(artifact, cut_short)

    def stop(self) -> Any:
        recording = self.recording
        self.recording = None
        with devices.select_used():  # The profiler waits for the current GPU.
            recording.__exit__(None, None, None)
        return recording

    def end(self, artifact: str = "", error: str = "") -> None:
        self.progress = {"number": self.ask["number"], "artifact": artifact, "error": error}
        with signals.suppress(OSError), open(self.outcome_path(), "w") as file:
            json.dump(self.progress, file)

    def give_way(self, profiler: Any) -> None:
        """Makes room for a profiler of the script."""
        if self.starting:
            return
        self.scripts.add(profiler)
        if self.recording is not None:
            self.end(error="the script started its own profiler")
            with silence():
                self.stop()

    def note_end(self, profiler: Any, *_: Any, **__: Any) -> None:
        self.scripts.discard(profiler)


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Kineto reads its variable once, when it is first used."""
    unset = "KINETO_LOG_LEVEL" not in os.environ
    if unset:
        os.environ["KINETO_LOG_LEVEL"] = KINETO_SILENT
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        if unset:
            del os.environ["KINETO_LOG_LEVEL"]


def save(recording: Any, path: str) -> None:
    """The file appears only when it is complete."""
    import gzip
    import shutil
    import tempfile

    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        trace = os.path.join(scratch, "trace.json")
        recording.export_chrome_trace(trace)
        with open(trace, "rb") as plain, gzip.open(trace + ".gz", "wb", GZIP_LEVEL) as packed:
            shutil.copyfileobj(plain, packed)
        os.replace(trace + ".gz", path)
