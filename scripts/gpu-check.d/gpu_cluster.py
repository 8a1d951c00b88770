"""A server and workers on this machine, driven as a user drives them."""

from __future__ import annotations

import json
import os
import re
import secrets
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds, for a process to start and for a rank to answer
MOST_SHARED = 4  # the most ranks that any check needs


class Failure(Exception):
    """A check's answer is no."""


class Skip(Exception):
    """A check cannot run on this machine."""


@contextmanager
def running(args: list[str], env: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a process out of Ctrl-C's reach, so that things end in order."""
    with log.open("wb") as output:
        process = subprocess.Popen(args, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Cluster:
    """The node "whole" has every GPU. For more ranks or nodes, "shared-N" take one GPU each, in turn."""

    def __init__(self, ringside: Path, folder: Path, stack: ExitStack) -> None:
        self.ringside = str(ringside)
        self.folder = folder
        self.stack = stack
        self.token = secrets.token_hex(16)
        self.worker_token = secrets.token_hex(16)
        self.env = {key: value for key, value in os.environ.items() if key != "RINGSIDE_DB"}
        self.env.setdefault("NCCL_SOCKET_IFNAME", "lo")

        tokens = {"RINGSIDE_ADMIN_TOKEN": self.token, "RINGSIDE_WORKER_TOKEN": self.worker_token}
        server = [self.ringside, "server", "--listen", "127.0.0.1:0"]
        server += ["--health-rule", "nvml-hung=note"]  # the workers ask more often than a busy driver has to answer
        self.url: str = self.start("server", server, tokens, self.address)
        self.node = self.join("whole", {})
        self.gpus = [str(device["index"]) for device in self.node["devices"] or []]
        if not self.gpus:
            findings = [finding["detail"] for finding in self.node["health"] or []]
            raise Failure("; ".join(["the worker sees no GPU", *findings]))
        for rank in range(MOST_SHARED):
            self.join(f"shared-{rank}", self.shared_env(rank))

    def start(self, name: str, args: list[str], env: dict[str, str], ready: Callable[[], Any]) -> Any:
        log = self.folder / f"{name}.log"
        command = [*args, "--data", str(self.folder / name)]
        process = self.stack.enter_context(running(command, {**self.env, **env}, log))
        deadline = time.monotonic() + PATIENCE
        while not (answer := ready()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        return answer

    def address(self) -> str | None:
        match = re.search(r"listening at (\S+)\n", (self.folder / "server.log").read_text())
        return match[1] if match else None

    def describe(self, name: str) -> Any:
        return next((node for node in self.get("nodes")["nodes"] if node["name"] == name and node["connected"]), None)

    def join(self, name: str, env: dict[str, str], program: str | None = None) -> Any:
        args = [program or self.ringside, "worker", "--server", self.url, "--name", name]
        args += ["--health-interval", "1s" if name == "whole" else "15s"]  # only its telemetry is checked
        args.append("--share-gpus")  # or each worker would take the others' ranks for foreign processes
        return self.start(name, args, {**env, "RINGSIDE_TOKEN": self.worker_token}, lambda: self.describe(name))

    def shared_env(self, rank: int) -> dict[str, str]:
        # NCCL refuses two ranks on one GPU unless it takes them for two hosts, with sockets between.
        return {
            "CUDA_VISIBLE_DEVICES": self.gpus[rank % len(self.gpus)],
            "NCCL_HOSTID": f"gpu-check-{rank}",
            "NCCL_NET": "Socket",
            "NCCL_MNNVL_ENABLE": "0",
            "NCCL_NVLS_ENABLE": "0",
        }

    def rank_env(self, rank: int, ranks: int) -> dict[str, str]:
        """The environment that puts a peer's rank on the GPU that ours has."""
        own = {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus[:ranks]), "LOCAL_RANK": str(rank)}
        if ranks > len(self.gpus):
            own = {**self.shared_env(rank), "LOCAL_RANK": "0"}
        return {**self.env, **own, "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "RANK": str(rank), "WORLD_SIZE": str(ranks)}

    def command(self, args: list[str]) -> Any:
        """Runs a ringside command, and returns the JSON that it prints."""
        env = {**self.env, "RINGSIDE_SERVER": self.url, "RINGSIDE_TOKEN": self.token}
        command = [self.ringside, *args]
        done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
        if not done.stdout:
            raise Failure(done.stderr)
        return json.loads(done.stdout)

    def run(
        self,
        args: list[str],
        ranks: int,
        settings: Iterable[str] = (),
        device: str = "cuda",
        apart: bool = False,
        built_in: bool = True,
    ) -> Any:
        """Runs a command that submits, and returns the run however it ends. apart gives each rank a node."""
        hosts = [f"shared-{rank}" for rank in range(ranks)] if apart or ranks > len(self.gpus) else ["whole"]
        shape = [f"hosts={json.dumps(hosts)}", f"nodes={len(hosts)}", f"ranks_per_node={ranks // len(hosts)}"]
        patience = [f"comm.timeout={PATIENCE}s"] if built_in else []
        command = [*args, "--json"]
        for setting in [*shape, *patience, f"device={device}", "grace=1s", *settings]:
            command += ["--set", setting]
        return self.command(command)

    def succeed(
        self, args: list[str], ranks: int, settings: Iterable[str] = (), device: str = "cuda", built_in: bool = True
    ) -> Any:
        run = self.run(args, ranks, settings, device, built_in=built_in)
        if run["state"] != "succeeded" or run["device"] != device:
            log = self.read(f"runs/{run['id']}/logs").decode(errors="replace").splitlines()[-12:]
            advice = [run["cause"]["advice"]] if run["cause"] else []
            raise Failure("\n".join([f"the run {run['state']} on {run.get('device')}: {run['reason']}", *advice, *log]))
        return run

    def submit(self, train: dict[str, Any]) -> list[str]:
        """The command that submits a training run."""
        file = self.folder / "spec.json"
        file.write_text(json.dumps({"kind": "train", "train": train}))
        return ["submit", str(file)]

    def read(self, route: str, method: str = "GET") -> bytes:
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{self.url}/api/v1/{route}", headers=headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as answer:
            return bytes(answer.read())

    def get(self, route: str) -> Any:
        return json.loads(self.read(route))

    def series(self, run: Any, name: str) -> list[float]:
        found = self.get(f"runs/{run['id']}/metrics?name={name}")["series"]
        return [float(value) for series in found[:1] for _, value in series["points"]]

    def model(self, run: Any) -> bytes:
        return self.read(f"runs/{run['id']}/artifacts/model.safetensors")

    def cancel_all(self) -> list[str]:
        """Makes room for the next check, and says where each unfinished run stood."""
        unfinished = [run for run in self.get("runs")["runs"] if run["ended_at"] is None]
        for run in unfinished:
            self.read(f"runs/{run['id']}/cancel", "POST")
        return [f"run {run['id']} was {run['state']}: {run['reason']}" for run in unfinished]
