#!/usr/bin/env python3
"""Converts MLPerf BERT's HDF5 shards to safetensors, for train.data.path and train.eval.path.

It reads both layouts: padded rows with a mask, and "varlength", whose rows are ragged and have no mask.
Needs h5py, numpy and safetensors.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Array = NDArray[Any]
SUFFIXES = (".hdf5", ".h5")
TOKEN_TENSORS = ("input_ids", "segment_ids")
MASKED_TENSORS = ("masked_lm_positions", "masked_lm_ids")
LABELS = "next_sentence_labels"


class BadShard(Exception):
    """A shard cannot be converted."""


def read(file: h5py.File, name: str) -> Array:
    if not isinstance(file.get(name), h5py.Dataset):
        raise BadShard(f"has no dataset {name}; it has {', '.join(file) or 'none'}")
    return np.asarray(file[name][()])


def pad(name: str, rows: Array, width: int, flag: str) -> Array:
    """Gives ragged rows one width, with zeros after each. Rows that have one already are left alone."""
    if rows.dtype != object:
        return rows
    padded = np.zeros((len(rows), width), rows[0].dtype if len(rows) else np.int16)
    for i, row in enumerate(rows):
        if len(row) > width:
            raise BadShard(f"has {len(row)} elements in row {i} of {name}; raise {flag}, which is {width}")
        padded[i, : len(row)] = row
    return padded


def convert(file: h5py.File, tokens: int, masked: int) -> dict[str, Array]:
    raw = {name: read(file, name) for name in (*TOKEN_TENSORS, *MASKED_TENSORS, LABELS)}
    tensors = {name: pad(name, raw[name], tokens, "--tokens") for name in TOKEN_TENSORS}
    tensors |= {name: pad(name, raw[name], masked, "--masked") for name in MASKED_TENSORS}
    tensors[LABELS] = raw[LABELS].reshape(-1)
    if raw["input_ids"].dtype == object:
        lengths = np.array([len(row) for row in raw["input_ids"]], np.int64)
        tensors["input_mask"] = (np.arange(tokens) < lengths[:, None]).astype(np.int8)
    else:
        tensors["input_mask"] = read(file, "input_mask")
    for name, tensor in tensors.items():
        if tensor.dtype.kind not in "iub" or len(tensor) != len(tensors[LABELS]):
            raise BadShard(f"has {name} as {tensor.dtype} {tensor.shape}, not {len(tensors[LABELS])} rows of integers")
    return tensors


def shards_of(paths: list[Path]) -> list[Path]:
    shards = []
    for path in paths:
        found = sorted(p for p in path.glob("[!.]*") if p.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        if not found:
            sys.exit(f"{path} has no {' or '.join(SUFFIXES)} files")
        shards += found
    if len({shard.stem for shard in shards}) < len(shards):
        sys.exit("Two shards have one name. Convert them into different folders.")
    return shards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, nargs="+", help="a shard, or a folder of them")
    parser.add_argument("folder", type=Path, help="gets a .safetensors file for each shard")
    parser.add_argument("--tokens", type=int, default=512, help="width that ragged rows of tokens get (default 512)")
    parser.add_argument("--masked", type=int, default=76, help="the same for masked tokens (default 76)")
    options = parser.parse_args()
    for shard in shards_of(options.source):
        target = options.folder / f"{shard.stem}.safetensors"
        try:
            with h5py.File(shard) as file:
                tensors = convert(file, options.tokens, options.masked)
            options.folder.mkdir(parents=True, exist_ok=True)
            save_file(tensors, target.with_suffix(".partial"))
            target.with_suffix(".partial").replace(target)
        except BadShard as error:
            sys.exit(f"{shard} {error}")
        except OSError as error:
            sys.exit(f"cannot convert {shard}: {error}")
        print(f"{target}: {len(tensors[LABELS])} rows")


if __name__ == "__main__":
    main()
