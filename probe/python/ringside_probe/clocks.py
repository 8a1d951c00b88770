"""Splits each step among a rank's activities: by the host's clock on a CPU, and by CUDA events on a GPU."""

from __future__ import annotations

import collections
import os
import time
from typing import Any, NamedTuple

from . import signals

# BETWEEN is from a step's end to the next one's first batch or forward pass, where scripts log, evaluate and save.
COMPUTE, BETWEEN, DATA, COMM = range(4)


class Split(NamedTuple):
    """One step's times, in seconds. comm_wait is None where the parts cannot be measured."""

    step: int
    ended_at: float
    step_time: float
    comm_wait: float | None = None
    data_wait: float = 0.0
    between: float = 0.0
    # How long the thread was ready to run but had no CPU. It is a part of none of the other three.
    run_delay: float = 0.0


class StepClock:
    """Times only whole steps. It is for devices that run behind the host, and whose events the probe does not know."""

    def __init__(self) -> None:
        self.began = time.perf_counter()

    def switch(self, activity: int) -> None:
        pass

    def end_step(self, step: int) -> list[Split]:
        """Starts the next step, in BETWEEN. It returns the steps whose times have become known."""
        now = time.perf_counter()
        split = Split(step, now, now - self.began)
        self.began = now
        return [split]


class HostClock(StepClock):
    """Times the training thread, by the host's clock."""

    # The scheduler is asked only after a span this long, which bounds the cost of asking.
    LEAST_SPAN = 0.002

    def __init__(self) -> None:
        super().__init__()
        self.activity = BETWEEN
        self.since = self.began
        self.seconds = [0.0] * 4
        self.delays = [0.0] * 4
        self.delayed = read_delay()

    def switch(self, activity: int) -> None:
        now = time.perf_counter()
        span = now - self.since
        self.seconds[self.activity] += span
        if span > self.LEAST_SPAN:
            delayed = read_delay()
            self.delays[self.activity] += min(max(delayed - self.delayed, 0.0), span)
            self.delayed = delayed
        self.activity = activity
        self.since = now

    def end_step(self, step: int) -> list[Split]:
        self.switch(BETWEEN)
        seconds = self.seconds
        delays = self.delays
        self.seconds = [0.0] * 4
        self.delays = [0.0] * 4
        run_delay = sum(delays) - delays[COMM]
        data_wait = seconds[DATA] - delays[DATA]
        between = seconds[BETWEEN] - delays[BETWEEN]
        return [Split(step, self.since, sum(seconds), seconds[COMM], data_wait, between, run_delay)]


def read_delay() -> float:
    """Returns the seconds for which this thread has waited for a CPU, or 0 if the kernel does not say."""
    # Keeping the file open would go wrong in a script that closes descriptors it does not know.
    try:
        descriptor = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError as error:
        signals.pass_on(error)
        return 0.0
    try:
        return int(os.read(descriptor, 100).split()[1]) / 1e9
    except (OSError, IndexError) as error:
        signals.pass_on(error)
        return 0.0
    finally:
        os.close(descriptor)


class TimedStep(NamedTuple):
    step: int
    ended_at: float
    marks: list[tuple[int, Any]]
    end: Any


class EventClock(StepClock):
    """Times a CUDA stream. It records an event at each switch, and reads a step's events once the GPU has passed them.

    A step with many waits needs many events, so it times only as many steps as its budget allows.
    It selects the stream's GPU meanwhile, since reading an event can create a CUDA context on the current one.
    """

    EVENT_SECONDS = 10e-6
    BUDGET = 0.002
    MOST_EVENTS = 4096
    MOST_UNREAD_STEPS = 16

    def __init__(self, cuda: Any, stream: Any) -> None:
        super().__init__()
        self.cuda = cuda
        self.stream = stream
        self.credit = 0.0
        self.spare: list[Any] = []
        # Each activity of this step with the event at its start. It is empty in a step that is not timed.
        self.marks: list[tuple[int, Any]] = []
        self.unread: collections.deque[TimedStep] = collections.deque()

    def switch(self, activity: int) -> None:
        if not self.marks:
            return
        with self.cuda.device(self.stream.device):
            # An event would become a part of the graph that is being captured.
            if len(self.marks) >= self.MOST_EVENTS or self.cuda.is_current_stream_capturing():
                self.marks = []
                return
            self.marks.append((activity, self.record()))

    def record(self) -> Any:
        event = self.spare.pop() if self.spare else self.cuda.Event(enable_timing=True)
        event.record(self.stream)
        self.credit -= self.EVENT_SECONDS
        return event

    def end_step(self, step: int) -> list[Split]:
        with self.cuda.device(self.stream.device):
            return self.end_step_on_device(step)

    def end_step_on_device(self, step: int) -> list[Split]:
        marks = self.marks
        self.marks = []
        # Even asking about an event would break a capture.
        if self.cuda.is_current_stream_capturing():
            return []
        now = time.perf_counter()
        if marks:
            self.unread.append(TimedStep(step, now, marks, self.record()))
        self.credit = min(self.credit + self.BUDGET * (now - self.began), 0.0)
        self.began = now
        if self.credit == 0 and len(self.unread) < self.MOST_UNREAD_STEPS:
            self.marks = [(BETWEEN, self.record())]
        splits = []
        while self.unread and self.unread[0].end.query():
            splits.append(self.read(self.unread.popleft()))
        return splits

    def read(self, timed: TimedStep) -> Split:
        seconds = [0.0] * 4
        end = timed.end
        self.spare.append(end)
        for activity, start in reversed(timed.marks):
            seconds[activity] += start.elapsed_time(end) / 1e3
            self.spare.append(start)
            end = start
        return Split(timed.step, timed.ended_at, sum(seconds), seconds[COMM], seconds[DATA], seconds[BETWEEN])
