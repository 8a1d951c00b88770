"""Runs the real stack on this machine's GPUs, and says what holds.

Exits 0 if every check that ran passed, 1 if one failed, and 2 if none could run.
RINGSIDE_TESTDATA may name the reference data, for the comparison with PyTorch's answers.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from gpu_cluster import Cluster, Failure
from gpu_speed import COLLECTIVES, Race, sweep
from gpu_training import match_oracle, oracle_cases, training_checks

STAND_IN = "These are stand-in libraries, so nothing here is a GPU or NCCL result."
LIBRARIES = {"RINGSIDE_NCCL_LIBRARY": "libnccl.so.2", "RINGSIDE_CUBLAS_LIBRARY": "libcublas.so.1[23]"}


class Skip(Exception):
    """A check cannot run on this machine."""


def checked_sweep(cluster: Cluster, ranks: int, flags: str) -> str:
    rows = sweep(cluster, ranks, flags)["rows"]
    if any(row["out_of_place"]["wrong"] != 0 for row in rows):
        raise Failure("a row is unchecked or has wrong elements")
    return f"{len(rows)} rows on {ranks} ranks, no wrong element"


def oracle(cluster: Cluster, name: str, ranks: int, settings: list[str]) -> str:
    if not os.environ.get("RINGSIDE_TESTDATA"):
        raise Skip("RINGSIDE_TESTDATA is not set")
    return match_oracle(cluster, Path(os.environ["RINGSIDE_TESTDATA"], "oracle", name).resolve(), ranks, settings)


def with_torch(race: Race, work: Callable[[], str]) -> str:
    if find_spec("torch") is None:
        raise Skip(f"{sys.executable} has no torch; set PYTHON to one that does")
    if not race.rehearsal:
        probe = [sys.executable, "-c", "import torch; raise SystemExit(not torch.cuda.is_available())"]
        if subprocess.run(probe, capture_output=True, check=False).returncode:
            raise Skip(f"the torch of {sys.executable} cannot use CUDA")
    return work()


def checks(cluster: Cluster, stand_in: bool) -> Iterator[tuple[str, Callable[[], str]]]:
    ranks, race = max(2, len(cluster.gpus)), Race(cluster, stand_in)
    sizes = f"-b 420 -e {'1M' if stand_in else '16M'} -f 8 -n 3"
    for name in [*COLLECTIVES, "ring", "transfer"]:
        yield f"bench {name}", partial(checked_sweep, cluster, ranks, f"{name} {sizes}")
    yield "bench types and ops", partial(checked_sweep, cluster, ranks, "all_reduce -d all -o all -b 9000 -e 9000 -n 1")
    yield "bench comm.count", partial(checked_sweep, cluster, ranks, f"all_reduce {sizes} --set comm.count=3")
    grouped = "--set comm.hierarchical=true --set comm.group_size=2"
    yield "bench hierarchy", partial(checked_sweep, cluster, 4, f"all_reduce {sizes} {grouped}")

    yield from training_checks(cluster, stand_in)
    for name, count, settings in oracle_cases():
        title = ", ".join([f"oracle {name}", f"ranks={count}", *(s.partition(".")[2] for s in settings)])
        yield title, partial(oracle, cluster, name, count, settings)

    yield f"speed of collectives, ranks={ranks}", partial(with_torch, race, partial(race.collectives, ranks))
    yield "speed of training", partial(with_torch, race, race.training)


def find_programs(folder: str | None) -> tuple[Path, Path]:
    path = folder or os.pathsep.join([str(Path(__file__).parents[2] / "bin"), os.environ.get("PATH", "")])
    ringside, cuda = shutil.which("ringside", path=path), shutil.which("ringside-cuda", path=path)
    if not ringside or not cuda:
        raise Failure(f"ringside and ringside-cuda are not both in {folder or 'bin/ or on PATH'}; name their --bin")
    return Path(ringside).absolute(), Path(cuda).absolute()


def prefer_pythons_libraries() -> None:
    """Where this Python has NVIDIA's libraries, both sides of a comparison use those."""
    for variable, pattern in LIBRARIES.items():
        for packages in sys.path:
            for file in sorted(Path(packages).absolute().glob(f"nvidia/*/lib/{pattern}"), reverse=True):
                os.environ.setdefault(variable, str(file))


def run_checks(options: argparse.Namespace, stack: ExitStack) -> int:
    ringside, cuda = find_programs(options.bin)
    os.environ["PATH"] = os.pathsep.join([str(cuda.parent), os.environ.get("PATH", "")])
    prefer_pythons_libraries()
    versions = subprocess.run([cuda, "version"], capture_output=True, text=True, check=False)
    if versions.returncode:
        raise Failure(f"ringside-cuda cannot run here:\n{versions.stdout}{versions.stderr}")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpu-check-")))
    cluster = Cluster(ringside, folder, stack)
    labels = cluster.node["labels"]
    stand_in = "Stand-in" in labels["gpu_model"]
    print(f"{versions.stdout}{len(cluster.gpus)} x {labels['gpu_model']}, driver {labels.get('driver_version')}")
    if len(cluster.gpus) == 1:
        print("Ranks take turns on the one GPU and talk over sockets, so times say little of a real fabric.")
    print(STAND_IN + "\n" if stand_in else "", flush=True)

    counts: Counter[str] = Counter()
    for name, check in checks(cluster, stand_in):
        if not options.only.search(name):
            continue
        try:
            outcome, detail = "passed", check()
        except Skip as skip:
            outcome, detail = "skipped", str(skip)
        except (Failure, OSError) as failure:
            outcome, detail = "FAILED", str(failure)
        counts[outcome] += 1
        print(f"{outcome:8}{name}: {textwrap.indent(detail, ' ' * 10).strip()}", flush=True)
    print(f"\n{counts['passed']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped")
    if stand_in:
        print(STAND_IN)
    if not counts["passed"] and not counts["FAILED"]:
        raise Failure("no check ran")
    return 1 if counts["FAILED"] else 0


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def main() -> int:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", metavar="DIR", help="holds ringside and ringside-cuda (default: bin/, then PATH)")
    parser.add_argument("--only", metavar="REGEX", type=pattern, default="", help="run the checks with such names")
    options = parser.parse_args()
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            return run_checks(options, stack)
    except (Failure, OSError) as failure:
        print(f"gpu-check: {failure}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
