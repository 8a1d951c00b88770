"""Writes the rows of a safetensors file as MLPerf's HDF5 shards, in both layouts, two shards each."""

import sys
from pathlib import Path

import h5py
import numpy as np
from safetensors.numpy import load_file

rows = load_file(sys.argv[1])
lengths = {"input_ids": rows["input_mask"].sum(1), "masked_lm_ids": (rows["masked_lm_positions"] != 0).sum(1)}
lengths |= {"segment_ids": lengths["input_ids"], "masked_lm_positions": lengths["masked_lm_ids"]}
Path("padded").mkdir()
Path("varlength").mkdir()
for i, part in enumerate(np.split(np.arange(len(rows["input_ids"])), [11])):
    with h5py.File(f"padded/part_{i}.hdf5", "w") as padded, h5py.File(f"varlength/part_{i}.hdf5", "w") as ragged:
        for name, tensor in rows.items():
            padded.create_dataset(name, data=tensor[part], compression="gzip")
        ragged["next_sentence_labels"] = rows["next_sentence_labels"][part]
        for name, length in lengths.items():
            dataset = ragged.create_dataset(name, (len(part),), h5py.vlen_dtype(rows[name].dtype))
            for j, row in enumerate(part):
                dataset[j] = rows[name][row, : length[row]]
