"""The two launchers of healing.py. Each runs a command on three of four nodes, which are processes on this machine."""

import json
import os
import secrets
import signal
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import local_cluster
from healing_faults import NODE_VARIABLE, RANKS, signal_node

NODES = RANKS + 1
TIMEOUT_SECONDS = 10
MAX_RESTARTS = 30
GIVE_UP_SECONDS = 150  # without a step
POLL_SECONDS = 0.02
RANK_ENV = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
STORE_PORT = 29400
STORE = f"import signal, torch; s = torch.distributed.TCPStore('127.0.0.1', {STORE_PORT}, is_master=True); print(flush=True); signal.pause()"


@dataclass
class Restart:
    """When an attempt was seen to be stopping, and when the next was seen to run."""

    verdict_at: float
    running_at: float


@dataclass
class Watched:
    """A run of Ringside's as it ended, and its restarts."""

    run: Any
    restarts: list[Restart] = field(default_factory=list)


class Progress:
    """Tells from the script's log that a launcher has stopped getting anywhere."""

    def __init__(self, log: Path) -> None:
        self.log = log
        log.touch()

    def has_stopped(self) -> bool:
        return time.time() - self.log.stat().st_mtime > GIVE_UP_SECONDS


def start_node(stack: ExitStack, command: list[str | Path], env: dict[str, str], log: Path) -> subprocess.Popen[bytes]:
    """Starts a node's first process in the log's folder. Leaving the stack kills all of that node's processes."""
    node = secrets.token_hex(8)
    out = stack.enter_context(log.open("w"))
    env = {**os.environ, **RANK_ENV, **env, NODE_VARIABLE: node}
    process = stack.enter_context(subprocess.Popen(command, env=env, cwd=log.parent, stdout=out, stderr=out))
    stack.callback(signal_node, node, signal.SIGKILL)
    return process


def under_torchrun(python: Path, script: list[str], folder: Path, progress: Progress) -> None:
    """Gives torchrun a rendezvous store that no fault touches, one folder for all nodes, and a spare agent once a node dies.

    A spare that waits from the start can make the other agents restart their ranks without end.
    """
    torchrun: list[str | Path] = [python, "-m", "torch.distributed.run", f"--nnodes={RANKS}", "--nproc-per-node=1"]
    torchrun += [f"--max-restarts={MAX_RESTARTS}", "--local-addr=127.0.0.1", "--rdzv-backend=c10d", "--rdzv-id=healing"]
    torchrun += [f"--rdzv-endpoint=127.0.0.1:{STORE_PORT}", "--rdzv-conf=is_host=false,join_timeout=3600"]
    command = [*torchrun, *script, f"--timeout={TIMEOUT_SECONDS}"]  # torchrun has no timeout of its own for hangs
    # Otherwise restarted ranks can read the addresses that dead ones left in the agents' store.
    env = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    with ExitStack() as stack:
        store = stack.enter_context(subprocess.Popen([python, "-c", STORE], stdout=subprocess.PIPE))
        stack.callback(store.kill)
        assert store.stdout
        store.stdout.readline()
        agents = [start_node(stack, command, env, folder / f"agent-{n}.log") for n in range(RANKS)]
        while not progress.has_stopped() and not any(agent.poll() == 0 for agent in agents):
            time.sleep(POLL_SECONDS)
            if len(agents) < NODES and any(is_frozen(agent) for agent in agents):
                agents.append(start_node(stack, command, env, folder / "agent-spare.log"))


def is_frozen(process: subprocess.Popen[bytes]) -> bool:
    if process.poll() is not None:
        return False
    status = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT)
    return status is not None and status.si_code == os.CLD_STOPPED


def under_ringside(python: Path, script: list[str], folder: Path, progress: Progress) -> Watched:
    """Gives each node its own folder, and leaves the node timeout and the grace at their defaults."""
    cluster = local_cluster.build(folder)
    env = {**cluster.env(), "RINGSIDE_ADMIN_TOKEN": cluster.token, "RINGSIDE_DB": ""}
    server: list[str | Path] = [
        cluster.program,
        "server",
        f"--listen={local_cluster.ADDRESS}",
        f"--data={folder}/server",
    ]
    spec = {"kind": "command", "command": [str(python), *script], "nodes": RANKS, "max_restarts": MAX_RESTARTS}
    spec |= {"hang_timeout": f"{TIMEOUT_SECONDS}s", "on_straggler": "replace"}
    with ExitStack() as stack:
        start_node(stack, server, env, folder / "server.log")
        for n in range(NODES):
            flags = [f"--name=node-{n}", f"--data={folder}/node-{n}", "--slots=1"]
            start_node(stack, [cluster.program, "worker", *flags], env, folder / f"node-{n}.log")
        cluster.await_nodes(NODES, folder / "server.log")
        run = cluster.connect().json("POST", "/api/v1/runs", json.dumps(spec).encode())
        return watch(cluster, run, progress)


def watch(cluster: local_cluster.Cluster, run: Any, progress: Progress) -> Watched:
    """Takes each verdict's time as that of the last poll before it, so that a restart never looks shorter than it was."""
    api = cluster.connect()
    watched = Watched(run)
    attempt = 1
    last_running_at = 0.0
    while not watched.run["ended_at"] and not progress.has_stopped():
        time.sleep(POLL_SECONDS)
        asked_at = time.time()
        watched.run = api.json("GET", f"/api/v1/runs/{run['id']}")
        if watched.run["state"] != "running":
            continue
        if watched.run["attempt"] > attempt:
            attempt = watched.run["attempt"]
            watched.restarts.append(Restart(last_running_at, time.time()))
        last_running_at = asked_at
    return watched
