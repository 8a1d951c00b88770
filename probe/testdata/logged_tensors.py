"""Checks how the probe reads and writes logged numbers, with a GPU that is played by the CPU."""

import contextlib
import json
import os
import unittest
from unittest import mock

import torch
from ringside_probe import logged, paths, scalars, steps


class Gpu:
    """Its tensors are those of double precision. It finishes its work when it is told to."""

    def __init__(self):
        self.done = False

    def record_event(self):
        return self

    def query(self):
        return self.done

    @contextlib.contextmanager
    def in_place(self):
        read = scalars.of_tensor
        cuda = mock.patch.multiple(torch.cuda, current_stream=lambda _: self, device=lambda _: contextlib.nullcontext())
        with cuda, mock.patch.object(scalars, "of_tensor", lambda t: t if t.dtype is torch.float64 else read(t)):
            yield


def on_gpu(number):
    return torch.tensor(number, dtype=torch.float64)


def log(step, **values):
    logged.record("wandb", step, logged.read(values))


class LoggedTest(unittest.TestCase):
    def setUp(self):
        self.file = open(os.environ["RINGSIDE_PROBE_LOGGED"], "a+")  # noqa: SIM115
        self.addCleanup(self.file.close)
        # The probe's thread would report a loss, and the test would fail for it.
        self.losses = []
        patch = mock.patch.object(logged, "note_loss", self.losses.append)
        patch.start()
        self.addCleanup(patch.stop)
        self.addCleanup(logged.waiting.clear)

    def written(self):
        return [(record["step"], record["values"]) for record in map(json.loads, self.file)]

    def test_tensors_of_one_number_are_read(self):
        log(1, loss=torch.ones(1, 1, requires_grad=True) / 2, count=torch.tensor(3), row=torch.ones(2))
        self.assertEqual(self.written(), [(1, {"loss": 0.5, "count": 3})])
        self.assertEqual(self.losses, [])

    def test_a_gpus_numbers_come_in_order_at_a_later_step(self):
        gpu = Gpu()
        with gpu.in_place():
            log(1, a=on_gpu(-1.5), b=on_gpu(2), c=3)
            log(2, a=4)
            self.assertEqual(self.written(), [])
            gpu.done = True
            steps.finish_step()
        self.assertEqual(self.written(), [(1, {"a": -1.5, "b": 2, "c": 3}), (2, {"a": 4})])

    def test_a_gpu_that_never_finishes_bounds_the_memory_and_the_exit(self):
        with Gpu().in_place(), mock.patch.object(logged, "EXIT_SECONDS", 0.02):
            for step in range(logged.MOST_WAITING + 1):
                log(step, a=on_gpu(1))
            self.assertEqual(len(logged.waiting), logged.MOST_WAITING)
            logged.finish()
        self.assertEqual(len(self.losses), 2)

    def test_a_file_that_cannot_be_written_is_a_loss_and_no_end(self):
        with mock.patch.object(paths, "logged", "/dev/full"):
            log(1, a=1)
        log(2, a=2)
        self.assertRegex(self.losses[0], "No space left")
        self.assertEqual(self.written(), [(2, {"a": 2})])

    @unittest.skipUnless(hasattr(torch.Tensor, "__torch_dispatch__"), "needs subclasses of tensors")
    def test_a_tensor_whose_reading_might_wait_is_a_loss(self):
        class Labelled(torch.Tensor):
            pass

        class Distributed(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, *args, **kwargs):
                raise AssertionError("it was read")

        log(1, a=torch.ones(1).as_subclass(Labelled), b=torch.ones(1, device="meta"))
        log(2, c=torch.Tensor._make_wrapper_subclass(Distributed, ()))
        self.assertEqual(self.written(), [(1, {"a": 1})])
        self.assertEqual([loss.split()[0] for loss in self.losses], ["b", "c"])


if __name__ == "__main__":
    unittest.main()
