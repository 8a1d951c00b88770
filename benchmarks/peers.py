"""What every benchmark needs to run its peers: the programs, and a network of their own."""

import http.client
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PACKAGES = ["python=3.12", "openmpi=5", "pytorch-cpu", "torchvision", "transformers"]
ISOLATED = "RINGSIDE_BENCHMARK_ISOLATED"


def prefix(suffix: str = "", packages: Sequence[str] = PACKAGES) -> Path:
    """Returns the conda prefix that RINGSIDE_PEERS and a suffix name, making it first if need be. Call it before isolate."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path((os.environ.get("RINGSIDE_PEERS") or f"{cache}/ringside-peers") + suffix).resolve()
    if not (path / "conda-meta").is_dir():
        if not shutil.which("micromamba"):
            sys.exit(f"{path} is not a conda prefix. Install micromamba, or set RINGSIDE_PEERS to one with {packages}.")
        print(f"Installing the peers in {path} (up to 2 GB)", file=sys.stderr)
        output(["micromamba", "create", "-y", "-p", path, "--override-channels", "-c", "conda-forge", *packages])
    return path


def isolate() -> None:
    """Starts this script again with only loopback, so that no peer can reach or be reached by anything else."""
    if os.environ.get(ISOLATED):
        output(["ip", "link", "set", "lo", "up"])
        return
    output(["go", "mod", "download"], cwd=HERE)  # for the build, which will have no network
    unshare = ["unshare", "--net"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], {**os.environ, ISOLATED: "1"})


def output(command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Runs a command with env on top of ours, and returns what it printed. A failure ends the benchmark."""
    try:
        done = subprocess.run(
            command, env={**os.environ, **(env or {})}, cwd=cwd, capture_output=True, text=True, check=False
        )
    except FileNotFoundError:
        sys.exit(f"This benchmark needs {command[0]}, which was not found.")
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def version(peers: Path, package: str) -> str:
    """Returns the version of a package in the prefix."""
    for record in (peers / "conda-meta").glob(f"{package}-[0-9]*.json"):
        return record.name.split("-")[-2]
    sys.exit(f"{peers} has no {package}.")


def machine() -> str:
    """Describes the hardware, and how busy it is: other work spoils the figures."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = facts.get("flags", "").split()
    vectors = ""
    if "avx512f" in flags:
        vectors = ", AVX-512"
    elif "avx2" in flags:
        vectors = ", AVX2"
    name = facts.get("model name", platform.machine())
    return f"{name}{vectors}, {len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f}"


def judge(work: str, ours: str, theirs: str, ratio: float, target: float) -> bool:
    """Prints one row, in which a greater ratio is better, and returns whether it meets its target."""
    print(
        f"{work:20}{ours:>24}  {theirs:22}{ratio:7.2f}x  target {target}x {'met' if ratio >= target else 'MISSED'}",
        flush=True,
    )
    return ratio >= target


class Connection:
    """One HTTP connection that is kept open, so that we and a peer are called alike."""

    def __init__(self, address: str, token: str = "") -> None:
        self.headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self.http = http.client.HTTPConnection(address)
        self.http.connect()

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self.http.request(method, path, body, self.headers)
        answer = self.http.getresponse()
        data = answer.read()
        if answer.status >= http.HTTPStatus.BAD_REQUEST:
            sys.exit(f"{method} {path}: {answer.status} {data.decode()}")
        return data

    def json(self, method: str, path: str, body: bytes | None = None) -> Any:
        return json.loads(self.call(method, path, body))
