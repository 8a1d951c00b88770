"""Checks, under the probe, for side effects that a script's output would not show."""

import contextlib
import copy
import functools
import gc
import importlib
import inspect
import itertools
import os
import pickle
import signal
import sys
import tempfile
import types
import unittest
from unittest import mock

import torch
import torch.distributed as dist
import torch.utils.data
from ringside_probe import calls, clocks, groups, parts, passes, readings, recorder, steps

PROBE = os.path.dirname(parts.__file__)


def the(kind):
    (instance,) = [each for each in gc.get_objects() if type(each) is kind]
    return instance


@contextlib.contextmanager
def profiled(on_event):
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)


def time_out(number, frame):
    del number, frame
    raise TimeoutError


def time_out_once(*_):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    raise TimeoutError


class SignalTest(unittest.TestCase):
    def setUp(self):
        # The probe would pass over a group of one rank.
        backends = groups.backends_of(groups.world()).items()
        groups._counters[groups.world()] = [groups.Counter("0", name, device, [0]) for name, device in backends]
        self.tried = set()
        self.model = torch.nn.Linear(2, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.batches = iter(torch.utils.data.DataLoader(torch.ones(100_000, 2)))

    def step(self):
        self.optimizer.zero_grad()
        self.model(next(self.batches)).sum().backward()
        dist.all_reduce(torch.ones(1))
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()

    def is_interrupted(self):
        """Sends a signal in a line of the probe that has had none. It returns False if a step has no such line."""
        sent = []

        def on_event(frame, event, _):
            # Python ignores an exception from a generator that it closes.
            if event not in ("call", "c_return") or frame.f_code.co_flags & inspect.CO_GENERATOR:
                return
            place = (frame.f_code.co_filename, frame.f_lineno, frame.f_back.f_code, frame.f_back.f_lineno)
            if place[0].startswith(PROBE) and place not in self.tried:
                self.tried.add(place)
                sent.append(place)
                os.kill(os.getpid(), signal.SIGALRM)

        try:
            with profiled(on_event):
                self.step()
        except TimeoutError:
            return True
        self.assertEqual(sent, [], "the handler's exception did not reach the script")
        return False

    def test_a_handlers_exception_reaches_the_script_and_the_probe_goes_on(self):
        backward = the(passes.Passes)
        watcher = the(calls.Watcher)
        handlers = itertools.cycle([time_out, time_out_once, functools.partial(time_out)])
        for _ in range(3):
            self.step()
        with mock.patch.object(clocks.HostClock, "LEAST_SPAN", 0):
            for place in itertools.count():
                signal.signal(signal.SIGALRM, next(handlers))
                if not self.is_interrupted():
                    break
                self.assertEqual(watcher.awaited_calls(), [], place)
                self.step()
                expected = (steps.current + 1, backward.total + 1)
                self.step()
                self.assertEqual((steps.current, backward.total), expected, place)
        self.assertGreater(place, 100)
        self.assertEqual([part.error for part in parts.everything if not part.on], [])

    @unittest.skipUnless(hasattr(dist.ProcessGroup, "_get_sequence_number_for_group"), "needs sequence numbers")
    def test_no_python_runs_when_a_work_is_freed_since_an_exception_would_be_lost(self):
        works = [dist.all_reduce(torch.ones(1), async_op=True)]
        works[0].wait()
        by_work = the(calls.Watcher).by_work
        count = len(by_work)
        called = []
        with profiled(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name)):
            works.clear()
        self.assertNotIn("remove", called)
        self.assertEqual(len(by_work), count - 1)


def is_wrapper(value):
    if type(value) is types.FunctionType:
        return value.__code__.co_filename.startswith(PROBE)
    return str(type(value).__module__).startswith("ringside_probe")


def members(owners):
    return [(owner, name, value) for owner in owners for name, value in list(vars(owner).items())]


def is_picklable(function):
    try:
        return pickle.loads(pickle.dumps(function)) is function
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
        return False


class ReplacedFunctionTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        for name in ("fsdp", "pipelining", "tensor.parallel"):
            with contextlib.suppress(ImportError):
                importlib.import_module("torch.distributed." + name)
        modules = [module for name, module in list(sys.modules.items()) if name.split(".")[0] in ("sys", "torch")]
        everything = members(module for module in modules if module is not None)
        cls.functions = [member for member in everything if is_wrapper(member[2])]
        classes = {value for _, _, value in everything if issubclass(type(value), type)}
        cls.methods = [member for member in members(classes) if is_wrapper(member[2])]

    def test_they_are_pickled_by_name(self):
        written_in_python = [member for member in self.methods if inspect.isfunction(inspect.unwrap(member[2]))]
        self.assertGreater(len(self.functions), 5)
        self.assertGreater(len(written_in_python), 2)
        broken = [(owner, name) for owner, name, value in self.functions + written_in_python if not is_picklable(value)]
        self.assertEqual(broken, [])

    def test_a_builtin_does_not_become_a_method(self):
        class Holder:
            exit = sys.exit

        with self.assertRaises(SystemExit) as raised:
            Holder().exit(0)
        self.assertEqual(raised.exception.code, 0)
        self.assertIs(copy.deepcopy(sys.exit), sys.exit)
        builtins = [value for _, _, value in self.functions if inspect.isbuiltin(inspect.unwrap(value))]
        self.assertEqual([value for value in builtins if hasattr(value, "__get__")], [])


class DeviceTest(unittest.TestCase):
    """Models a script that trains on GPU 1 and never calls set_device."""

    def setUp(self):
        self.current = 0
        self.touched = set()
        self.event = types.SimpleNamespace(record=self.touch, query=self.touch, elapsed_time=self.touch)
        self.stream = types.SimpleNamespace(device=torch.device("cuda", 1))
        cuda = {
            "_initialized": True,
            "device": self.select,
            "current_device": lambda: self.current,
            "device_count": lambda: 2,
            "is_current_stream_capturing": lambda: False,
            "Event": lambda enable_timing: self.event,
        }
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        stack.enter_context(mock.patch.multiple(torch.cuda, create=True, **cuda))
        stack.enter_context(mock.patch.object(torch._C, "_cuda_hasPrimaryContext", (1).__eq__, create=True))
        # The probe's thread would select devices too.
        parts.turn_all_off()
        stack.callback(parts.turn_all_on)

    @contextlib.contextmanager
    def select(self, device):
        before = self.current
        self.current = getattr(device, "index", device)
        yield
        self.current = before

    def touch(self, *_):
        self.touched.add(self.current)
        return 1

    def test_the_clock(self):
        clock = clocks.EventClock(torch.cuda, self.stream)
        clock.end_step(1)
        clock.switch(clocks.COMM)
        self.assertEqual(len(clock.end_step(2)), 1)
        self.assertEqual((self.touched, self.current), ({1}, 0))

    def test_the_norms(self):
        queue = readings.Readings()
        fields = {"keys": ["a"], "norms": torch.ones(1), "done": self.event, "device": self.stream.device}
        queue.waiting.append(({}, [types.SimpleNamespace(**fields)], len))
        queue.hand_on()
        self.assertEqual((self.touched, self.current), ({1}, 0))

    def test_the_flight_recorder(self):
        recorder.Recorder("nccl", lambda *_: self.touch() and "{}").read_launches([])
        self.assertEqual((self.touched, self.current), ({1}, 0))


@unittest.skipUnless(hasattr(torch.Tensor, "register_post_accumulate_grad_hook"), "needs PyTorch 2.1")
class OptimizerInBackwardTest(unittest.TestCase):
    def calls_in_step(self, count, value):
        gc.collect()
        parameters = [torch.nn.Parameter(torch.ones(1)) for _ in range(count)]
        optimizers = {parameter: torch.optim.SGD([parameter], lr=0.01) for parameter in parameters}

        def update(parameter):
            torch.nn.utils.clip_grad_value_(parameter, 1.0)
            torch.nn.utils.clip_grad_norm_([parameter], 1.0)
            optimizers[parameter].step()

        hooks = [parameter.register_post_accumulate_grad_hook(update) for parameter in parameters]
        events = itertools.count()
        for _ in range(3):
            (torch.cat(parameters).sum() * value).backward()
        with profiled(lambda frame, *_: frame.f_code.co_filename.startswith(PROBE) and next(events)):
            (torch.cat(parameters).sum() * value).backward()
        for hook in hooks:
            hook.remove()
        return next(events)

    def test_the_probes_work_grows_in_proportion_to_the_optimizers(self):
        for value in (1.0, float("nan")):
            with self.subTest(value):
                self.assertLess(self.calls_in_step(80, value), 4.2 * self.calls_in_step(20, value))


dist.init_process_group("gloo", init_method=f"file://{tempfile.mkdtemp()}/store", rank=0, world_size=1)
unittest.main()
