"""Checks the GPU's clock against a model of a CUDA stream, and the bus bandwidth against a flight recorder's entries."""

import contextlib
import math
import time
import unittest
from unittest import mock

from ringside_probe import clocks, pace
from ringside_probe.clocks import COMM, COMPUTE, DATA


class Cuda:
    """A stream with work queued until queued_ms, of which it has done done_ms."""

    def __init__(self):
        self.queued_ms = 0.0
        self.done_ms = 0.0
        self.capturing = False
        self.recorded = 0

    def is_current_stream_capturing(self):
        return self.capturing

    def device(self, device):
        return contextlib.nullcontext()

    def Event(self, enable_timing):
        return Event(self)


class Event:
    def __init__(self, cuda):
        self.cuda = cuda

    def record(self, stream):
        assert not self.cuda.capturing
        self.cuda.recorded += 1
        self.at_ms = self.cuda.queued_ms

    def query(self):
        assert not self.cuda.capturing
        return self.at_ms <= self.cuda.done_ms

    def elapsed_time(self, end):
        assert end.query()
        return end.at_ms - self.at_ms


class EventClockTest(unittest.TestCase):
    def setUp(self):
        self.now = 0.0
        patch = mock.patch.object(time, "perf_counter", lambda: self.now)
        patch.start()
        self.addCleanup(patch.stop)
        self.cuda = Cuda()
        self.clock = clocks.EventClock(self.cuda, mock.Mock())

    def step(self, number, waits=1):
        """Queues a step of 100 ms, while the GPU finishes the one before."""
        self.cuda.done_ms = self.cuda.queued_ms
        for activity, milliseconds in [(DATA, 10), (COMPUTE, 60)] + [(COMM, 30 / waits)] * waits:
            self.clock.switch(activity)
            self.cuda.queued_ms += milliseconds
        self.now += 0.1
        return self.clock.end_step(number)

    def test_a_step_is_read_once_the_gpu_has_finished_it(self):
        self.step(1)
        self.assertEqual(self.step(2), [])
        for number in (3, 4, 5):
            (split,) = self.step(number)
            self.assertEqual(split.step, number - 1)
            self.assertAlmostEqual(split.step_time, 0.1)
            self.assertAlmostEqual(split.comm_wait, 0.03)
            self.assertAlmostEqual(split.data_wait, 0.01)

    def test_steps_with_many_waits_are_sampled(self):
        splits = [split for number in range(1000) for split in self.step(number, waits=200)]
        self.assertLess(self.cuda.recorded * self.clock.EVENT_SECONDS, 0.003 * self.now)
        self.assertGreater(len(splits), 50)
        self.assertTrue(all(math.isclose(split.comm_wait, 0.03) for split in splits))

    def test_a_capture_is_left_alone(self):
        self.step(1)
        self.step(2)
        self.cuda.capturing = True
        self.assertEqual(self.step(3), [])
        self.cuda.capturing = False
        self.assertEqual([split.step for split in self.step(4)], [2])


class HistoryTest(unittest.TestCase):
    def summarize(self, count, **parts):
        history = pace.History()
        for step in range(count):
            values = {"step_time": 1.0, "comm_wait": 0.0, **{name: of(step) for name, of in parts.items()}}
            history.add(clocks.Split(step, step + 1.0, **values))
        return history.summarize("")

    def test_a_window_is_reported_once_it_is_full(self):
        self.assertNotIn("short", self.summarize(23))
        self.assertEqual(self.summarize(63)["short"]["steps"], 24)
        self.assertIsNone(self.summarize(63)["medium"])

    def test_bounds_leave_out_a_few_steps(self):
        short = self.summarize(24, comm_wait=lambda step: step / 100)["short"]
        self.assertEqual(short, {"steps": 24, "low": 0.79, "median": 0.89, "high": 0.98})

    def test_only_the_long_window_counts_waiting_for_a_cpu(self):
        summary = self.summarize(128, run_delay=lambda step: 0.25)
        self.assertEqual([summary[name]["median"] for name in ("short", "medium", "long")], [0.75, 0.75, 1.0])

    def test_data_that_comes_in_bursts_counts_but_one_stall_does_not(self):
        def percent(waits):
            return self.summarize(24, data_wait=waits, step_time=lambda step: 1 + waits(step))["data_percent"]

        self.assertEqual(percent(lambda step: 11.0 if step % 4 == 0 else 0.0), 66)
        self.assertEqual(percent(lambda step: 100.0 if step == 9 else 0.0), 0)


class BusBandwidthTest(unittest.TestCase):
    def test_it_is_that_of_nccl_tests(self):
        from ringside_probe import busbw

        def entry(name, inputs, outputs):
            sizes = {"input_sizes": [[inputs]], "output_sizes": [[outputs]]}
            types = {"input_dtypes": ["Float"], "output_dtypes": ["Float"]}
            return {"profiling_name": name, "process_group": ["0", "default_pg"], "duration_ms": 2.0, **sizes, **types}

        def bandwidth(*entries):
            return busbw.bus_bandwidth(entries, {"0": {"ranks": "[0, 1, 2, 3]"}})

        self.assertAlmostEqual(bandwidth(entry("nccl:all_reduce", 10**6, 10**6), entry("nccl:all_reduce", 1, 1)), 3.0)
        self.assertAlmostEqual(bandwidth(entry("nccl:_all_gather_base", 10**6, 4 * 10**6)), 6.0)
        self.assertIsNone(bandwidth(entry("nccl:send 0->1", 10**6, 10**6)))


unittest.main()
