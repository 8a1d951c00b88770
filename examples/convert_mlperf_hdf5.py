#!/usr/bin/env python3
"""Converts MLPerf BERT's data and starting checkpoint to safetensors.

Source                          What the folder gets
MLPerf's whole folder           start.safetensors, train/ and eval/, as mlperf-bert.yaml needs them
model.ckpt-28252.tf_pickled     start.safetensors, for train.init
HDF5 shards, or their folder    a file for each shard, for train.data.path or train.eval.path

Nothing but arrays is loaded from the pickle. Needs h5py, numpy and safetensors.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlperf import Array, BadFile, checkpoint, layout, shards, some
from safetensors import SafetensorError
from safetensors.numpy import save_file

START = "start.safetensors"

# The shard that each file is made from.
Plan = dict[Path, Path]


@contextmanager
def reading(source: Path) -> Iterator[None]:
    """Ends the program with a message that names the source, if something is wrong with it."""
    try:
        yield
    except BadFile as error:
        sys.exit(f"{source} {error}")
    except OSError as error:
        sys.exit(f"cannot convert {source}: {error}")


def write(tensors: dict[str, Array], target: Path) -> None:
    """Writes the whole file or none of it."""
    partial = target.with_suffix(".partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            save_file(tensors, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, SafetensorError) as error:
        sys.exit(f"cannot write {target}: {error}")


def plan_shards(sources: list[Path], folder: Path) -> Plan:
    plan = {folder / f"{source.stem}.safetensors": source for source in sources}
    if len(plan) < len(sources):
        sys.exit("Two shards have one name. Convert them into different folders.")
    return plan


def plan_benchmark(root: Path, folder: Path) -> tuple[Path, Plan]:
    """Returns the checkpoint and the shards of MLPerf's whole folder."""
    with reading(root):
        start = layout.find_checkpoint(root)
        plan = plan_shards(layout.find_shards(root, layout.EVALUATION), folder / "eval")
        plan |= plan_shards(layout.find_shards(root, layout.TRAINING), folder / "train")
    for part in (folder / "eval", folder / "train"):
        if others := sorted(path.name for path in part.glob("[!.]*.safetensors") if path not in plan):
            sys.exit(f"{part} already holds {some(others)}, which a run would also read. Name another folder.")
    return start, plan


def plan_files(paths: list[Path], folder: Path) -> tuple[Path | None, Plan]:
    """Returns the checkpoint, if there is one, and the shards among the paths."""
    starts = []
    sources = []
    for path in paths:
        if path.is_dir():
            found = shards.within(path)
            if not found:
                sys.exit(f"{path} has no {' or '.join(shards.SUFFIXES)} files, and no phase1/ or hdf5/ as MLPerf's has")
            sources += found
        elif path.suffix.lower() in checkpoint.SUFFIXES:
            starts.append(path)
        else:
            sources.append(path)
    if len(starts) > 1:
        sys.exit(f"Each checkpoint becomes {START}. Convert them into different folders.")
    return starts[0] if starts else None, plan_shards(sources, folder)


def convert_shards(plan: Plan, tokens: int, masked: int) -> None:
    for target, source in plan.items():
        with reading(source):
            tensors = shards.load(source, tokens, masked)
        write(tensors, target)
        print(f"{target}: {len(tensors[shards.LABELS])} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, nargs="+", help="MLPerf's folder, its checkpoint, or shards")
    parser.add_argument("folder", type=Path, help="gets the .safetensors files")
    parser.add_argument("--tokens", type=int, default=512, help="width that ragged rows of tokens get (default 512)")
    parser.add_argument("--masked", type=int, default=76, help="the same for masked tokens (default 76)")
    options = parser.parse_args()
    start: Path | None
    if len(options.source) == 1 and layout.is_root(options.source[0]):
        start, plan = plan_benchmark(options.source[0], options.folder)
    else:
        start, plan = plan_files(options.source, options.folder)
    if start is None:
        convert_shards(plan, options.tokens, options.masked)
        return

    # The weights are read first, so that a bad checkpoint costs no time. They are written last, so that
    # after a failure no run starts on only some of the shards.
    with reading(start):
        weights = checkpoint.load(start)
    convert_shards(plan, options.tokens, options.masked)
    write(weights, options.folder / START)
    print(f"{options.folder / START}: {sum(weight.size for weight in weights.values()):,} weights")


if __name__ == "__main__":
    main()
