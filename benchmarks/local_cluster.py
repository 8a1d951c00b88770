"""This checkout's `ringside up`, for a benchmark to submit real runs to."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peers

ADDRESS = "127.0.0.1:7464"  # free, since the benchmark has a network of its own
START_SECONDS = 60


@dataclass
class Cluster:
    program: Path
    token: str

    def run(self, *arguments: str | Path) -> str:
        """Runs `ringside ARGUMENTS --json` to its end, and returns the run's id."""
        return str(json.loads(peers.output([self.program, *arguments, "--json"], self.env()))["id"])

    def get(self, route: str) -> Any:
        return self.connect().json("GET", f"/api/v1/{route}")

    def connect(self) -> peers.Connection:
        return peers.Connection(ADDRESS, self.token)

    def env(self) -> dict[str, str]:
        return {"RINGSIDE_SERVER": f"http://{ADDRESS}", "RINGSIDE_TOKEN": self.token}

    def ready_nodes(self) -> int:
        try:
            return sum(node["state"] == "ready" for node in self.get("nodes")["nodes"])
        except OSError:
            return 0

    def await_nodes(self, count: int, log: Path) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.ready_nodes() < count:
            if time.monotonic() > deadline:
                sys.exit(f"The cluster did not get ready:\n{log.read_text()}")
            time.sleep(0.05)


def build(folder: Path) -> Cluster:
    """Builds the program in folder, for a cluster that has yet to be started."""
    cluster = Cluster(folder / "ringside", secrets.token_hex(16))
    peers.output(["go", "build", "-o", cluster.program, "./cmd/ringside"], cwd=peers.HERE.parent)
    return cluster


@contextmanager
def up(folder: Path, workers: int, slots: int) -> Iterator[Cluster]:
    """Builds the program in folder, and runs a server and CPU workers from it."""
    cluster = build(folder)
    flags = [f"--listen={ADDRESS}", f"--data={folder / 'data'}", f"--workers={workers}", f"--slots={slots}"]
    env = {**os.environ, "RINGSIDE_ADMIN_TOKEN": cluster.token, "RINGSIDE_DB": "", "CUDA_VISIBLE_DEVICES": ""}
    log = folder / "up.log"
    with log.open("w") as out, subprocess.Popen([cluster.program, "up", *flags], env=env, stdout=out, stderr=out) as p:
        try:
            cluster.await_nodes(workers, log)
            yield cluster
        finally:
            p.send_signal(signal.SIGINT)
