#!/usr/bin/env python3
"""Compares a 2-rank all-reduce on the host transport with Open MPI's and gloo's. Exits 1 if a target is missed."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import local_cluster
import peers

MIB = 1 << 20
CYCLES = 5
PLACES = ("out_of_place", "in_place")


class Case(NamedTuple):
    network: str
    size: int
    iterations: int
    target: float | None  # the least that a peer's time over ours may be


CASES = [
    Case("shm", 8, 100000, 0.5),
    Case("shm", MIB, 500, 1.0),
    Case("shm", 64 * MIB, 4, 2.0),
    Case("tcp", 8, 500, None),
    Case("tcp", MIB, 100, 1.0),
    Case("tcp", 64 * MIB, 2, 1.0),
]

# No one setting of Open MPI is best at every size, so each case is judged against the best of these.
SEGMENTED_RING = {"coll_tuned_use_dynamic_rules": "1", "coll_tuned_allreduce_algorithm": "5"}
SHM = {"btl": "sm,self"}
TCP = {"btl": "tcp,self", "btl_tcp_if_include": "lo"}
MPI_SETTINGS = {
    "shm": {"default": SHM, "no CMA": SHM | {"smsc": "^cma"}, "ring": SHM | SEGMENTED_RING},
    "tcp": {"default": TCP, "ring": TCP | SEGMENTED_RING},
}


class Sample(NamedTuple):
    case: Case
    place: str
    program: str
    setting: str
    microseconds: float


def ringside(cluster: local_cluster.Cluster, case: Case) -> Iterator[Sample]:
    layout = "--ranks-per-node=2" if case.network == "shm" else "--nodes=2"
    run = cluster.run(
        "bench", "all_reduce", layout, f"-b{case.size}", f"-e{case.size}", f"-n{case.iterations}", f"-N{CYCLES}"
    )
    (sweep,) = cluster.get(f"runs/{run}/sweeps")["sweeps"]
    if sweep["network"] != case.network:
        sys.exit(f"Run {run} used {sweep['network']}, not {case.network}.")
    for row in sweep["rows"]:
        for place in PLACES:
            yield Sample(case, place, "Ringside", "", row[place]["time_us"])


def compile_mpi(prefix: Path, folder: Path) -> Path:
    program = folder / "allreduce_mpi"
    source = peers.HERE / "allreduce_mpi.c"
    peers.output([prefix / "bin/mpicc", "-O2", source, "-o", program], {"OMPI_CC": "cc"})
    return program


def open_mpi(prefix: Path, program: Path, case: Case) -> Iterator[Sample]:
    mpirun: list[str | Path] = [prefix / "bin/mpirun", "--allow-run-as-root", "-n", "2", "--bind-to", "core"]
    for setting, parameters in MPI_SETTINGS[case.network].items():
        env = {f"OMPI_MCA_{name}": value for name, value in (parameters | {"pml": "ob1"}).items()}
        for line in peers.output(
            [*mpirun, program, str(case.size), str(case.iterations), str(CYCLES)], env
        ).splitlines():
            for place, time in zip(PLACES, line.split(), strict=True):
                yield Sample(case, place, "Open MPI", setting, float(time))


def gloo(prefix: Path) -> Iterator[Sample]:
    cases = {case.size: case for case in CASES if case.network == "tcp"}
    work = [f"{case.size}:{case.iterations}:{CYCLES}" for case in cases.values()]
    env = {"GLOO_SOCKET_IFNAME": "lo", "THP_MEM_ALLOC_ENABLE": "1"}  # huge pages, as the others have
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        script = [prefix / "bin/python", peers.HERE / "allreduce_gloo.py"]
        printed, _ = pool.map(lambda rank: peers.output([*script, rank, f"{folder}/meet", *work], env), "01")
    for fields in map(str.split, printed.splitlines()):
        if fields and fields[0].isdigit():  # gloo prints a greeting too
            yield Sample(cases[int(fields[0])], "in_place", "gloo", "", float(fields[1]))


def figure(case: Case, microseconds: float) -> str:
    """With two ranks, bus bandwidth is size over time."""
    return f"{microseconds:.2f} us" if case.size < MIB else f"{case.size / microseconds / 1e3:.2f} GB/s"


def report(samples: list[Sample]) -> bool:
    """Prints a row for each case, place and peer, and returns whether every target is met."""
    times: dict[tuple[Case, str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for s in samples:
        times[s.case, s.place, s.program][s.setting].append(s.microseconds)
    row = "{:8}{:>7}  {:13}{:>11}  {:9}{:>11} {:10}{:>11}{:>7}  {}".format
    print(row("network", "size", "buffers", "Ringside", "peer", "best", "", "default", "speed", "target"))
    passed = True
    for (case, place, program), settings in sorted(times.items()):
        if program == "Ringside":
            continue
        ours = statistics.median(times[case, place, "Ringside"][""])
        medians = {setting: statistics.median(values) for setting, values in settings.items()}
        best = min(medians, key=medians.__getitem__)
        ratio = medians[best] / ours
        met = case.target is None or ratio >= case.target
        passed &= met
        size = f"{case.size} B" if case.size < MIB else f"{case.size // MIB} MiB"
        theirs = figure(case, medians[best]), best and f"({best})", figure(case, medians.get("default", medians[best]))
        verdict = "" if case.target is None else f"{case.target}x {'met' if met else 'MISSED'}"
        print(
            row(
                case.network,
                size,
                place.replace("_", " "),
                figure(case, ours),
                program,
                *theirs,
                f"{ratio:.2f}x",
                verdict,
            )
        )
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often the programs take turns (default 5)")
    parser.add_argument("--network", choices=MPI_SETTINGS, help="measure only this one")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    prefix = peers.prefix()
    peers.isolate()
    print(f"{peers.machine()}; Open MPI {peers.version(prefix, 'openmpi')}, PyTorch {peers.version(prefix, 'pytorch')}")
    samples: list[Sample] = []
    with tempfile.TemporaryDirectory() as folder, local_cluster.up(Path(folder), workers=2, slots=2) as cluster:
        mpi_program = compile_mpi(prefix, Path(folder))
        for done in range(options.rounds):
            print(f"round {done + 1} of {options.rounds}", file=sys.stderr)
            for case in CASES:
                if options.network in (None, case.network):
                    samples += ringside(cluster, case)
                    samples += open_mpi(prefix, mpi_program, case)
            if options.network != "shm":
                samples += gloo(prefix)
    print(f"Medians of {options.rounds * CYCLES} timed loops. Speed is the peer's best time over ours.")
    sys.exit(0 if report(samples) else 1)


if __name__ == "__main__":
    main()
