"""The seeded faults of healing.py, and the stand-in for an accelerator that plants them in the ranks from outside."""

import os
import random
import signal
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

NODE_VARIABLE = "BENCHMARK_NODE"  # every process of a node inherits it
RANKS = 3
STEP_SECONDS = 0.1
SLOWDOWN = 2
STRETCH_STEPS = 60
SLOW_STEPS = 600

CRASH = "crash"
HANG = "hang"
STOP = "stopped process"
SLOW = "slow node"
DEAD = "dead node"
KINDS = [CRASH, HANG, STOP, SLOW, DEAD]


@dataclass
class Fault:
    """One fault, and the stretch of steps whose lost time counts against it."""

    kind: str
    rank: int
    step: int
    stretch: range
    struck_at: float | None = None


def plan(seed: int, kinds: list[str]) -> list[Fault]:
    """Has each kind of process fault twice. The dead node comes last, since a launcher may not get past it."""
    chance = random.Random(seed)
    order = [kind for kind in [CRASH, CRASH, HANG, HANG, STOP, STOP, SLOW] if kind in kinds]
    chance.shuffle(order)
    if DEAD in kinds:
        order.append(DEAD)
    faults = []
    first = 2
    for kind in order:
        step = first + chance.randrange(25, 45)
        stretch = range(first, step + SLOW_STEPS if kind == SLOW else first + STRETCH_STEPS)
        rank = 0 if kind == DEAD else chance.randrange(RANKS)  # rank 0's node has the checkpoint
        faults.append(Fault(kind, rank, step, stretch))
        first = stretch.stop
    return faults


def node_of(pid: int) -> str | None:
    prefix = f"{NODE_VARIABLE}=".encode()
    try:
        variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:
        return None
    return next((variable.removeprefix(prefix).decode() for variable in variables if variable.startswith(prefix)), None)


def signal_node(node: str, number: signal.Signals) -> None:
    """Signals every process of a node. Its name is unique to this benchmark."""
    for entry in Path("/proc").glob("[0-9]*"):
        if node_of(int(entry.name)) == node:
            with suppress(ProcessLookupError):
                os.kill(int(entry.name), number)


class DeviceService:
    """Answers a rank's request after a step's time, unless a fault is due."""

    def __init__(self, faults: list[Fault], step_seconds: float) -> None:
        self.faults = faults
        self.step_seconds = step_seconds
        self.slow_steps: dict[str, range] = {}  # by node

    def accept(self, listener: socket.socket) -> None:
        with suppress(OSError):  # the listener is shut down
            while True:
                threading.Thread(target=self.serve, args=[listener.accept()[0]], daemon=True).start()

    def serve(self, connection: socket.socket) -> None:
        pid, _, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        node = node_of(pid) or ""
        with connection, suppress(ConnectionError):
            for request in connection.makefile():
                rank, step = map(int, request.split())
                fault = next((f for f in self.faults if (f.rank, f.step, f.struck_at) == (rank, step, None)), None)
                if fault:
                    self.strike(fault, pid, node)
                if fault and fault.kind != SLOW:
                    continue
                is_slow = step in self.slow_steps.get(node, ())
                time.sleep(self.step_seconds * (SLOWDOWN if is_slow else 1))
                connection.sendall(b"\n")

    def strike(self, fault: Fault, pid: int, node: str) -> None:
        """A hang needs nothing here: its request goes unanswered."""
        fault.struck_at = time.time()
        if fault.kind == CRASH:
            os.kill(pid, signal.SIGKILL)
        elif fault.kind == STOP:
            os.kill(pid, signal.SIGSTOP)
        elif fault.kind == SLOW:
            self.slow_steps[node] = fault.stretch
        elif fault.kind == DEAD:
            signal_node(node, signal.SIGSTOP)  # like a machine without power, it closes no connection


@contextmanager
def device_service(path: Path, faults: list[Fault], step_seconds: float) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=DeviceService(faults, step_seconds).accept, args=[listener], daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
