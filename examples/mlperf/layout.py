"""Finds the checkpoint and the shards in the folder that MLPerf's prepare_data.sh fills."""

from pathlib import Path

from . import BadFile, shards

CHECKPOINT = "phase1/model.ckpt-28252.tf_pickled"

# Each set is there in several forms, of which users delete some. The first that is found is converted.
TRAINING = ("hdf5/training*/hdf5_*_shards_varlength", "hdf5/training*/hdf5_*_shards_uncompressed", "hdf5/training")
EVALUATION = ("hdf5/eval_varlength", "hdf5/eval")

# The benchmark's 10,000 evaluation rows were picked from this file, which stays beside them.
UNPICKED_ROWS = "eval_all.hdf5"


def is_root(path: Path) -> bool:
    return any((path / name).is_dir() for name in ("phase1", "hdf5")) and not shards.within(path)


def find_checkpoint(root: Path) -> Path:
    if not (root / CHECKPOINT).is_file():
        raise BadFile(f"has no {CHECKPOINT}; docs/training.md says how to make it from TensorFlow's files")
    return root / CHECKPOINT


def find_shards(root: Path, patterns: tuple[str, ...]) -> list[Path]:
    for pattern in patterns:
        for folder in sorted(root.glob(pattern)):
            if found := [shard for shard in shards.within(folder) if shard.name != UNPICKED_ROWS]:
                return found
    raise BadFile(f"has no shards in {' or '.join(patterns)}")
