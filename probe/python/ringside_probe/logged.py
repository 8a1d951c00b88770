"""Appends what a script gives to a logging library to the process's file of logged values.

The script's own thread writes each record at once, as it would a printed line, so a crash or a kill loses none.
Only numbers that are still on a GPU wait here.
"""

from __future__ import annotations

import collections
import json
import os
import sys
import time
from types import FrameType
from typing import Any, NamedTuple

from . import eager, groups, identity, paths, scalars, series, signals, stacks, steps
from .parts import Part

# It keeps a line within the worker's bound.
MOST_LINE_BYTES = 900_000
MOST_WAITING = 1000
LAST_STEP = 2**52 - 1
# How long the last report waits for a GPU. The process's exit waits twice as long for that report.
EXIT_SECONDS = 1.0


class Record(NamedTuple):
    source: str
    world_rank: int
    step: int | None
    counted: bool
    values: scalars.Scalars
    at: float


waiting: collections.deque[Record] = collections.deque()
# Why values were first lost.
loss = ""
# The rank in the last process group. A script may log after it has destroyed that.
joined_rank: int | None = None
encode_json = json.JSONEncoder(separators=(",", ":")).encode


def install(part: Part) -> None:
    def report(state: dict[str, Any]) -> None:
        if state["exiting"]:
            finish()
        if loss:
            part.error = f"some logged values were lost: {loss}"

    guarded = part.guard(write_arrived)
    steps.after_step.append(lambda step: guarded() if waiting else None)
    part.on_report(report)


def note_loss(reason: str) -> None:
    global loss
    loss = loss or reason[:10_000]


def read(values: dict[str, Any]) -> scalars.Scalars:
    found, problem = scalars.read(values)
    if problem:
        note_loss(problem)
    return found


def as_step(value: Any) -> int | None:
    """Returns None for what is no whole number in the range of steps."""
    if type(value) is not int:
        value = scalars.read({"step": value})[0].get("step")
        if not isinstance(value, float) or not value.is_integer():
            return None
    return int(value) if 0 <= value <= LAST_STEP else None


def record(source: str, step: int | None, values: scalars.Scalars, counted: bool = False) -> None:
    """Any thread may call it. counted says that the step is only the library's count of calls."""
    if not values or not paths.logged:  # A worker of an earlier release has made no file.
        return
    if len(waiting) < MOST_WAITING:
        waiting.append(Record(source, world_rank(), step, counted, values, time.time()))
    else:
        note_loss(f"{MOST_WAITING} calls were waiting for their numbers from a GPU")
    write_arrived()


def world_rank() -> int:
    global joined_rank
    world = groups.world() if "torch.distributed.distributed_c10d" in sys.modules else None
    if world is not None:
        joined_rank = world.rank()
    return identity.of_rank()["world_rank"] if joined_rank is None else joined_rank


def write_arrived() -> None:
    """Keeps the records in order. It takes no lock, which a signal handler that logs could find held."""
    while waiting:
        try:
            first = waiting.popleft()
        except IndexError:  # Another thread has taken it.
            return
        numbers = scalars.arrived(first.values)
        if numbers is None:
            waiting.appendleft(first)
            return
        append(encode(first, list(numbers.items())))


def encode(record: Record, numbers: list[tuple[str, float]]) -> bytes:
    """Returns as many lines as the numbers need."""
    values = {name: series.encode(number) for name, number in numbers}
    fields = {"source": record.source, "world_rank": record.world_rank, "at": round(record.at, 3), "values": values}
    if record.step is not None:
        fields["step"] = record.step
    if record.counted:
        fields["counted"] = True
    line = encode_json(fields)
    if len(line) <= MOST_LINE_BYTES or len(numbers) == 1:
        return line.encode() + b"\n"
    half = len(numbers) // 2
    return encode(record, numbers[:half]) + encode(record, numbers[half:])


def append(lines: bytes) -> None:
    """The ranks of one launcher share the file, so this is one write."""
    # Keeping the file open would go wrong in a script that closes descriptors it does not know.
    try:
        descriptor = os.open(paths.logged, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            written = os.write(descriptor, lines)
        finally:
            os.close(descriptor)
    except OSError as error:
        signals.pass_on(error)
        note_loss(str(error))
        return
    if written != len(lines):
        note_loss("the disk is full")


def finish() -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    write_arrived()
    while waiting and time.monotonic() < deadline:
        time.sleep(0.01)
        write_arrived()
    if waiting:
        note_loss("the script ended before a GPU had computed them")


def caller() -> FrameType:
    """Returns the frame that has called the hooked function."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(stacks.OWN_FOLDER):
        frame = frame.f_back
    return frame


def hook(part: Part, owner: Any, name: str, before: eager.Function, after: eager.Function = lambda token: None) -> None:
    """Like eager.around, but fails if this version of the library lacks the method, so that the run says so."""
    getattr(owner, name)
    eager.around(part, owner, name, before, after)
