"""Tests examples/convert_mlperf_hdf5.py on good and bad files.

Run it with a BERT's safetensors file, in a folder that mlperf_shards.py has filled.
"""

import contextlib
import io
import json
import os
import pickle
import resource
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow_names
from safetensors.numpy import load_file

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import convert_mlperf_hdf5

WEIGHTS = {name: weight for name, weight in load_file(sys.argv.pop(1)).items() if ".decoder." not in name}
VARIABLES = tensorflow_names.variables(WEIGHTS)
WORDS = "bert/embeddings/word_embeddings"
KERNEL = "bert/encoder/layer_1/output/dense/kernel"
VARLENGTH = "hdf5/training-4320/hdf5_4320_shards_varlength"
UNCOMPRESSED = "hdf5/training-4320/hdf5_4320_shards_uncompressed"


class Call:
    """Is pickled as a call of a function."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def without(prefix):
    return {name: value for name, value in VARIABLES.items() if not name.startswith(prefix)}


class ConverterTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.root / "out"
        self.checkpoint = self.root / "phase1/model.ckpt-28252.tf_pickled"
        self.config = self.root / "phase1/bert_config.json"
        self.checkpoint.parent.mkdir()
        self.save(VARIABLES)

    def save(self, content, protocol=2):
        self.checkpoint.write_bytes(pickle.dumps(content, protocol))

    def convert(self, *sources):
        argv = ["convert", *map(str, sources or [self.checkpoint]), str(self.out)]
        with mock.patch("sys.argv", argv), contextlib.redirect_stdout(io.StringIO()):
            convert_mlperf_hdf5.main()

    def written(self):
        return sorted(str(path.relative_to(self.out)) for path in self.out.rglob("*") if path.is_file())

    def assert_refused(self, message, *sources, leaving=()):
        with self.assertRaises(SystemExit) as refusal:
            self.convert(*sources)
        self.assertIn(message, refusal.exception.code)
        self.assertEqual(self.written(), list(leaving))

    def assert_converts(self):
        self.convert()
        got = load_file(self.out / "start.safetensors")
        self.assertEqual(set(got), set(WEIGHTS))
        for name, weight in WEIGHTS.items():
            np.testing.assert_array_equal(got[name], weight, name, strict=True)
        shutil.rmtree(self.out)


class Checkpoints(ConverterTest):
    def test_every_protocol_gives_the_same_weights(self):
        for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
            with self.subTest(protocol):
                self.save(VARIABLES, protocol)
                self.assert_converts()

    def test_every_layout_in_memory_gives_the_same_weights(self):
        kernel = VARIABLES[KERNEL]
        for i, same in enumerate((np.asfortranarray(kernel), kernel.astype(">f4"), kernel.astype("f8"))):
            for protocol in (2, 5):
                with self.subTest(i, protocol=protocol):
                    self.save(VARIABLES | {KERNEL: same}, protocol)
                    self.assert_converts()

    def test_lambs_state_is_left_out(self):
        self.save(VARIABLES | {f"{KERNEL}/LAMB": np.ones(1), f"{KERNEL}/LAMB_1": np.ones(1), "beta1_power": np.half(1)})
        self.assert_converts()

    def test_a_pickle_that_names_anything_else_is_refused_and_does_not_run(self):
        mark = self.root / "ran.npy"
        calls = {
            "posix.mkdir": Call(os.mkdir, (str(mark),)),
            "exec": Call(exec, (f"open({str(mark)!r}, 'w').close()",)),
            "numpy.save": Call(np.save, (str(mark), 1)),
        }
        for name, call in calls.items():
            for protocol in (0, 2, 5):
                with self.subTest(name, protocol=protocol):
                    self.save(VARIABLES | {f"{KERNEL}/adam_m": np.array([call])}, protocol)
                    self.assert_refused(f"{name}', and a checkpoint may hold only arrays")
                    self.assertFalse(mark.exists())
                    pickle.loads(self.checkpoint.read_bytes())
                    self.assertTrue(mark.exists(), "the call does nothing even under pickle.loads")
                    (mark.rmdir if mark.is_dir() else mark.unlink)()

    def test_wrong_variables_are_named(self):
        function, arguments, state = VARIABLES[KERNEL].__reduce__()
        short = Call(function, arguments, (*state[:-1], state[-1][:-4]))
        cases = {
            f"is not a whole BERT: it lacks {KERNEL}": without(KERNEL),
            "lacks cls/predictions/output_bias, ": without("cls/"),
            "lacks bert/encoder/layer_0/": without("bert/encoder/layer_0"),
            "has the unknown 'output_weights'": VARIABLES | {"output_weights": np.ones(2)},
            "has the unknown 'bert.embeddings.LayerNorm.bias'": WEIGHTS,
            f"{KERNEL} with shape [32, 64], not [intermediate_size, hidden_size]": {KERNEL: VARIABLES[KERNEL].T},
            f"{KERNEL} with shape [0], not": {KERNEL: np.ones(0)},
            f"{WORDS} has 264 for vocab_size": {WORDS: np.ones((264, 32))},
            "every BERT has 2": {"cls/seq_relationship/output_weights": np.ones((3, 32))},
            f"{KERNEL} of NumPy's type '<i4', not floats": {KERNEL: np.ones((64, 32), "i4")},
            f"{KERNEL} of NumPy's type '|O8', not floats": {KERNEL: np.ones((64, 32), object)},
            f"a NaN or an infinity in {KERNEL}": {KERNEL: np.full((64, 32), np.nan)},
            f"is damaged in {KERNEL}": {KERNEL: short},
            f"'{KERNEL}', which is not an array": {KERNEL: [1.0]},
        }
        for message, variables in cases.items():
            with self.subTest(message):
                self.save(VARIABLES | variables if len(variables) == 1 else variables)
                self.assert_refused(message)

    def test_the_config_beside_it_decides_the_sizes(self):
        cases = {
            '{"num_hidden_layers": 3}': "is not the 3-layer BERT of bert_config.json: it lacks bert/encoder/layer_2/",
            '{"num_hidden_layers": 1}': "has the unknown 'bert/encoder/layer_1/",
            '{"vocab_size": 250}': "[256, 32], not [vocab_size, hidden_size]: bert_config.json has 250 for vocab_size",
            '{"vocab_size": "256"}': 'vocab_size is "256", not a positive integer',
            "[]": "not a JSON object",
            "<html>": "not JSON",
        }
        for config, message in cases.items():
            with self.subTest(config):
                self.config.write_text(config)
                self.assert_refused(message)
        self.config.write_text(json.dumps({"vocab_size": 256, "num_hidden_layers": 2}), "utf-8-sig")
        self.assert_converts()

    def test_a_file_that_is_cut_off_anywhere_is_refused(self):
        for protocol in (2, 5):
            whole = pickle.dumps(VARIABLES, protocol)
            for size in (*range(250), len(whole) // 2, len(whole) - 1):
                with self.subTest(size, protocol=protocol):
                    self.checkpoint.write_bytes(whole[:size])
                    self.assert_refused(f"is cut off after {size} bytes")

    def test_other_files_are_refused(self):
        for content in (b"<!DOCTYPE html>\n", b"PK\x03\x04\n", b"\x1f\x8b\x08", b"version https://git-lfs.\n"):
            with self.subTest(content):
                self.checkpoint.write_bytes(content)
                self.assert_refused("is not a pickle")
        self.save([VARIABLES[KERNEL]])
        self.assert_refused("does not hold a dict")
        self.assert_refused("No such file", self.root / "absent.tf_pickled")
        self.assert_refused("Each checkpoint becomes start.safetensors", self.checkpoint, self.checkpoint)

    def test_a_write_that_fails_halfway_leaves_nothing(self):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
        self.assert_refused("cannot write")


class Folders(ConverterTest):
    def setUp(self):
        super().setUp()
        for name, layout in {
            f"{VARLENGTH}/ragged.hdf5": "varlength",
            f"{UNCOMPRESSED}/padded.hdf5": "padded",
            "hdf5/training/chunk.hdf5": "padded",
            "hdf5/eval_varlength/ragged.hdf5": "varlength",
            "hdf5/eval/part_eval_10k.hdf5": "padded",
            "hdf5/eval/eval_all.hdf5": "padded",
        }.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(f"{layout}/part_0.hdf5", self.root / name)

    def test_one_form_of_each_set_is_converted(self):
        for deleted, evaluation, training in (
            ((), "ragged", "ragged"),
            (("hdf5/eval_varlength", VARLENGTH), "part_eval_10k", "padded"),
            ((UNCOMPRESSED,), "part_eval_10k", "chunk"),
        ):
            for folder in deleted:
                shutil.rmtree(self.root / folder)
            self.convert(self.root)
            want = [f"eval/{evaluation}.safetensors", "start.safetensors", f"train/{training}.safetensors"]
            self.assertEqual(self.written(), want)
            shutil.rmtree(self.out)

    def test_what_is_missing_is_named_before_anything_is_written(self):
        self.save(without(KERNEL))
        self.assert_refused(f"lacks {KERNEL}", self.root)
        for folder in ("hdf5/training", "hdf5/training-4320"):
            shutil.rmtree(self.root / folder)
        self.assert_refused("has no shards in hdf5/training", self.root)
        self.checkpoint.unlink()
        self.assert_refused("has no phase1/model.ckpt-28252.tf_pickled", self.root)

    def test_a_bad_shard_leaves_no_weights_and_the_command_can_be_repeated(self):
        shard = self.root / VARLENGTH / "ragged.hdf5"
        whole = shard.read_bytes()
        shard.write_bytes(whole[:-100])
        self.assert_refused(f"cannot convert {shard}", self.root, leaving=["eval/ragged.safetensors"])
        shard.write_bytes(whole)
        self.convert(self.root)
        self.assertIn("start.safetensors", self.written())

    def test_shards_of_an_earlier_conversion_are_not_mixed_in(self):
        (self.out / "eval").mkdir(parents=True)
        (self.out / "eval/eval_all.safetensors").touch()
        self.assert_refused("already holds eval_all.safetensors", self.root, leaving=["eval/eval_all.safetensors"])


unittest.main()
