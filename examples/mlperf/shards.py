"""Reads HDF5 shards of both layouts: padded rows with a mask, and "varlength", whose rows are ragged."""

from pathlib import Path

import h5py
import numpy as np

from . import Array, BadFile

SUFFIXES = (".hdf5", ".h5")
TOKEN_TENSORS = ("input_ids", "segment_ids")
MASKED_TENSORS = ("masked_lm_positions", "masked_lm_ids")
LABELS = "next_sentence_labels"


def within(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)


def load(path: Path, tokens: int, masked: int) -> dict[str, Array]:
    with h5py.File(path) as file:
        return convert(file, tokens, masked)


def read(file: h5py.File, name: str) -> Array:
    if not isinstance(file.get(name), h5py.Dataset):
        raise BadFile(f"has no dataset {name}; it has {', '.join(file) or 'none'}")
    return np.asarray(file[name][()])


def pad(name: str, rows: Array, width: int, flag: str) -> Array:
    """Gives ragged rows one width, with zeros after each. Rows that have one already are left alone."""
    if rows.dtype != object:
        return rows
    padded = np.zeros((len(rows), width), rows[0].dtype if len(rows) else np.int16)
    for i, row in enumerate(rows):
        if len(row) > width:
            raise BadFile(f"has {len(row)} elements in row {i} of {name}; raise {flag}, which is {width}")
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
            raise BadFile(f"has {name} as {tensor.dtype} {tensor.shape}, not {len(tensors[LABELS])} rows of integers")
    return tensors
