"""Runs the real stack on this machine's GPUs, and says what holds.

The most important checks come first, and those for which no time is left are counted.
Exits 0 if every check that ran passed, 1 if one failed, and 2 if none could run.
RINGSIDE_TESTDATA may name the reference data, for the comparison with PyTorch's answers.
Without it, the folder oracle beside the programs is used.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_clock import Clock, OutOfTime
from gpu_cluster import Cluster, Failure, Skip
from gpu_health import diagnose, diagnose_pairs, doctor, telemetry
from gpu_image import image
from gpu_probe import Probe
from gpu_sanitizer import sanitize
from gpu_speed import COLLECTIVES, Comparison, sweep
from gpu_training import match_oracle, oracle_cases, training_checks

STAND_IN = "These are stand-in libraries, so nothing here is a GPU or NCCL result."
LIBRARIES = {"RINGSIDE_NCCL_LIBRARY": "libnccl.so.2", "RINGSIDE_CUBLAS_LIBRARY": "libcublas.so.1[23]"}

if TYPE_CHECKING:  # Python 3.8 cannot evaluate it
    Check = Callable[[], str]

# Checks run in the order of the first pattern that their names match.
ORDER = [
    "doctor",
    "bench all_reduce",
    "cpu repeated_mlp",
    "diagnose node",
    "telemetry",
    "image",
    "drill nan_grad",
    "probe (hang|nan|waits)",
    "cpu bert",
    "oracle .*, ranks=2, zero=3, bucket_size=1K",
    "oracle bert-lamb, ranks=2, tensor_parallel=2",
    "parity .*, ranks=2, fp16",
    "sanitizer memcheck",
    "speed of training",
    "probe .*",
    "bench .*",
    "diagnose .*",
    "speed .*",
    "(drill|fp16|sanitizer) .*",
    "parity .*",
    ".*",
]


def checked_sweep(cluster: Cluster, ranks: int, flags: str) -> str:
    rows = sweep(cluster, ranks, flags)["rows"]
    if any(row["out_of_place"]["wrong"] != 0 for row in rows):
        raise Failure("a row is unchecked or has wrong elements")
    return f"{len(rows)} rows on {ranks} ranks, no wrong element"


def oracle(cluster: Cluster, name: str, ranks: int, settings: list[str]) -> str:
    folder = Path(os.environ.get("RINGSIDE_TESTDATA") or Path(cluster.ringside).parent, "oracle")
    if not os.environ.get("RINGSIDE_TESTDATA") and not folder.is_dir():
        raise Skip("RINGSIDE_TESTDATA is not set")
    return match_oracle(cluster, (folder / name).resolve(), ranks, settings)


def with_torch(rehearsal: bool, work: Callable[[], str]) -> str:
    if find_spec("torch") is None:
        raise Skip(f"{sys.executable} has no torch; set PYTHON to one that does")
    if not rehearsal:
        probe = [sys.executable, "-c", "import torch; raise SystemExit(not torch.cuda.is_available())"]
        if subprocess.run(probe, capture_output=True, check=False).returncode:
            raise Skip(f"the torch of {sys.executable} cannot use CUDA")
    return work()


def checks(cluster: Cluster, cuda: Path, stand_in: bool, capability: float) -> Iterator[tuple[str, Check]]:
    yield "doctor", partial(doctor, cluster)
    yield "telemetry", partial(telemetry, cluster)
    yield "image", partial(image, cluster)
    yield "diagnose node", partial(diagnose, cluster, stand_in, soak=False)
    yield "diagnose pairs", partial(diagnose_pairs, cluster, stand_in)
    yield "diagnose soak", partial(diagnose, cluster, stand_in, soak=True)
    for tool in ("memcheck", "racecheck"):
        yield f"sanitizer {tool}", partial(sanitize, cluster, cuda, tool)

    ranks = max(2, len(cluster.gpus))
    comparison = Comparison(cluster, stand_in)
    sizes = f"-b 420 -e {'1M' if stand_in else '16M'} -f 8 -n 3"
    for name in [*COLLECTIVES, "ring", "transfer"]:
        yield f"bench {name}", partial(checked_sweep, cluster, ranks, f"{name} {sizes}")
    yield "bench types and ops", partial(checked_sweep, cluster, ranks, "all_reduce -d all -o all -b 9000 -e 9000 -n 1")
    yield "bench comm.count", partial(checked_sweep, cluster, ranks, f"all_reduce {sizes} --set comm.count=3")
    grouped = "--set comm.hierarchical=true --set comm.group_size=2"
    yield "bench hierarchy", partial(checked_sweep, cluster, 4, f"all_reduce {sizes} {grouped}")

    yield from training_checks(cluster, stand_in, capability)
    for name, count, settings in oracle_cases():
        title = ", ".join([f"oracle {name}", f"ranks={count}", *(s.partition(".")[2] for s in settings)])
        yield title, partial(oracle, cluster, name, count, settings)

    for name, check in Probe(cluster, stand_in).checks():
        yield name, partial(with_torch, stand_in, check)

    yield f"speed of collectives, ranks={ranks}", partial(with_torch, stand_in, partial(comparison.collectives, ranks))
    yield "speed of training", partial(with_torch, stand_in, comparison.training)


def find_programs(folder: str | None) -> tuple[Path, Path]:
    path = folder or os.pathsep.join([str(Path(__file__).parents[2] / "bin"), os.environ.get("PATH", "")])
    ringside = shutil.which("ringside", path=path)
    cuda = shutil.which("ringside-cuda", path=path)
    if not ringside or not cuda:
        raise Failure(f"ringside and ringside-cuda are not both in {folder or 'bin/ or on PATH'}; name their --bin")
    return Path(ringside).absolute(), Path(cuda).absolute()


def prefer_pythons_libraries() -> None:
    """Where this Python has NVIDIA's libraries, both sides of a comparison use those."""
    for variable, pattern in LIBRARIES.items():
        for packages in sys.path:
            for file in sorted(Path(packages).absolute().glob(f"nvidia/*/lib/{pattern}"), reverse=True):
                os.environ.setdefault(variable, str(file))


def position(name: str) -> int:
    return next(i for i, names in enumerate(ORDER) if re.fullmatch(names, name))


def choose(every: Iterator[tuple[str, Check]], options: argparse.Namespace) -> list[tuple[str, Check]]:
    ordered = sorted(every, key=lambda check: position(check[0]))
    names = [name for name, _ in ordered]
    if options.start and options.start not in names:
        raise Failure(f"no check is named {options.start!r}")
    first = names.index(options.start) if options.start else 0
    return [(name, check) for name, check in ordered[first:] if options.only.search(name)]


def run_one(name: str, check: Check, cluster: Cluster, clock: Clock) -> tuple[str, str] | None:
    """Gives the outcome and its detail, or None if the time limit came first. A hang uses only a part of the time."""
    allowed = clock.seconds / (3 if name.startswith(("speed", "sanitizer")) else 5)
    has_full_time = allowed <= clock.left()
    try:
        with clock.limit(allowed):
            return "passed", check()
    except Skip as skip:
        return "skipped", str(skip)
    except (Failure, OSError) as failure:
        return "FAILED", str(failure)
    except OutOfTime as late:
        if not has_full_time:
            return None
        with suppress(OSError, OutOfTime), clock.limit(5):
            return "FAILED", "\n".join([str(late), *cluster.cancel_all()])
        return "FAILED", str(late)


def run_all(chosen: list[tuple[str, Check]], cluster: Cluster, clock: Clock) -> Counter[str]:
    counts: Counter[str] = Counter()
    for done, (name, check) in enumerate(chosen):
        began = time.monotonic()
        result = run_one(name, check, cluster, clock) if clock.left() > 0 else None
        if result is None:
            print(f"\nNo time is left for {len(chosen) - done} checks. To go on, add --from {shlex.quote(name)}")
            break
        outcome, detail = result
        counts[outcome] += 1
        detail = textwrap.indent(detail, " " * 10).strip()
        print(f"{outcome:8}{name}: {detail} ({time.monotonic() - began:.0f} s)", flush=True)
    return counts


def run_checks(options: argparse.Namespace, stack: ExitStack) -> int:
    ringside, cuda = find_programs(options.bin)
    os.environ["PATH"] = os.pathsep.join([str(cuda.parent), os.environ.get("PATH", "")])
    prefer_pythons_libraries()
    folder = Path(tempfile.mkdtemp(prefix="gpu-check-"))
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    clock = Clock(options.time_limit, folder)
    stack.callback(clock.end_processes)
    with clock.limit(clock.seconds / 2):
        versions = subprocess.run([cuda, "version"], capture_output=True, text=True, check=False)
        capability = re.search(r"^compute capability (\S+)$", versions.stdout, re.MULTILINE)
        if versions.returncode or not capability:
            raise Failure(f"ringside-cuda cannot run here:\n{versions.stdout}{versions.stderr}")
        print(versions.stdout, end="", flush=True)
        cluster = Cluster(ringside, folder, stack)
    labels = cluster.node["labels"]
    stand_in = "Stand-in" in labels["gpu_model"]
    print(f"{len(cluster.gpus)} x {labels['gpu_model']}, driver {labels.get('driver_version')}")
    if len(cluster.gpus) == 1:
        print("Ranks take turns on the one GPU and talk over sockets, so times say little of a real fabric.")
    print(STAND_IN + "\n" if stand_in else "", flush=True)

    counts = run_all(choose(checks(cluster, cuda, stand_in, float(capability[1])), options), cluster, clock)
    print(f"\n{counts['passed']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped", flush=True)
    if stand_in:
        print(STAND_IN, flush=True)
    if not counts["passed"] and not counts["FAILED"]:
        raise Failure("no check ran")
    return 1 if counts["FAILED"] else 0


def seconds(text: str) -> float:
    if not 5 <= float(text) <= 86400:
        raise argparse.ArgumentTypeError("use from 5 to 86400")
    return float(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def main() -> int:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", metavar="DIR", help="holds ringside and ringside-cuda (default: bin/, then PATH)")
    parser.add_argument("--only", metavar="REGEX", type=pattern, default="", help="run the checks with such names")
    parser.add_argument("--from", metavar="NAME", dest="start", help="start at this check")
    parser.add_argument("--time-limit", metavar="SECONDS", type=seconds, default=480, help="end by then (default: 480)")
    options = parser.parse_args()
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with ExitStack() as stack:
            return run_checks(options, stack)
    except (Failure, OSError) as failure:
        print(f"gpu-check: {failure}", file=sys.stderr)
        return 2
    except OutOfTime as late:
        print(f"gpu-check: could not start, since {late}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
