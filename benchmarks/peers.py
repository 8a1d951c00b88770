"""What every benchmark needs to run its peers: the programs, and a network of their own."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = ["python=3.12", "openmpi=5", "pytorch-cpu", "torchvision", "transformers"]
ISOLATED = "RINGSIDE_BENCHMARK_ISOLATED"


def prefix() -> Path:
    """Returns the conda prefix that RINGSIDE_PEERS names, making it first if need be. Call it before isolate."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("RINGSIDE_PEERS") or cache / "ringside-peers").resolve()
    if not (path / "conda-meta").is_dir():
        if not shutil.which("micromamba"):
            sys.exit(f"{path} is not a conda prefix. Install micromamba, or set RINGSIDE_PEERS to one with {PACKAGES}.")
        print(f"Installing the peers in {path} (about 2 GB)", file=sys.stderr)
        output(["micromamba", "create", "-y", "-p", path, "--override-channels", "-c", "conda-forge", *PACKAGES])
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
        done = subprocess.run(command, env={**os.environ, **(env or {})}, cwd=cwd, capture_output=True, text=True, check=False)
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
    vectors = ", AVX-512" if "avx512f" in flags else ", AVX2" if "avx2" in flags else ""
    name = facts.get("model name", platform.machine())
    return f"{name}{vectors}, {len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f}"
