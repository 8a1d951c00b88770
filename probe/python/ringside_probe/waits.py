"""Tells the timer when the training thread waits for other ranks, and how many bytes it communicates."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any

import torch

from . import autograd, eager
from .clocks import COMM, COMPUTE
from .parts import Part

if TYPE_CHECKING:
    from .timing import Timer

# ProcessGroup's methods, of all versions. On NCCL, one that is not asynchronous has no Work to wait for.
COLLECTIVES = [
    "_allgather_base",
    "_reduce_scatter_base",
    "all_gather_single",
    "all_gather_single_coalesced",
    "all_to_all_single",
    "allgather",
    "allgather_coalesced",
    "allgather_into_tensor_coalesced",
    "allreduce",
    "allreduce_coalesced",
    "alltoall",
    "alltoall_base",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_single_coalesced",
    "reduce_scatter_tensor_coalesced",
    "scatter",
    "_end_coalescing",
]
SENDS_AND_RECEIVES = ("send", "recv", "recv_anysource")
# Asking another kind of tensor for its size could run the script's code.
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)

# Where the C++ classes are, before 1.8 and since.
c10d: Any = getattr(torch._C, "_distributed_c10d", torch.distributed)
# PyTorch drops a kernel when its library is collected.
libraries: list[Any] = []


def install(part: Part, timer: Timer) -> None:
    backward = Backward(part, timer)
    autograd.around_backward(part, backward.begin, backward.end)
    if not torch.distributed.is_available():
        return
    watch_process_groups(part, timer)
    backward.watch_reducers()
    part.after_import("torch.distributed._functional_collectives", lambda: watch_functional_collectives(part, timer))


def size_of(value: Any) -> int:
    """Returns the bytes of a tensor, or of nested lists of them."""
    if type(value) in PLAIN_TENSORS:
        return int(value.numel() * value.element_size())
    if isinstance(value, (list, tuple)):
        return sum(map(size_of, value))
    return 0


def watch_process_groups(part: Part, timer: Timer) -> None:
    def begin_collective(group: Any, *args: Any, **kwargs: Any) -> int | None:
        # The first two arguments are its output and its input, if it has both.
        timer.comm_bytes += max(map(size_of, args[:2]), default=0)
        return timer.begin_comm()

    def begin_send_or_receive(group: Any, *args: Any, **kwargs: Any) -> int | None:
        timer.places.add(group.rank())
        return begin_collective(group, *args)

    for name in COLLECTIVES:
        eager.around_virtual(part, c10d.ProcessGroup, name, begin_collective, timer.switch)
    for name in SENDS_AND_RECEIVES:
        eager.around_virtual(part, c10d.ProcessGroup, name, begin_send_or_receive, timer.switch)
    eager.around_virtual(part, c10d.Work, "wait", timer.begin_comm, timer.switch)
    # DDP broadcasts its buffers with this, before a forward pass.
    eager.around(part, torch.distributed, "_broadcast_coalesced", begin_collective, timer.switch)


def watch_functional_collectives(part: Part, timer: Timer) -> None:
    """Times wait_tensor, in which DTensor waits. A kernel of its own also sees the calls of compiled code."""
    wait = getattr(torch.ops._c10d_functional, "wait_tensor", None)
    if wait is None:
        return  # Before 2.2 they are written in Python, over ProcessGroup.
    name = "_c10d_functional::wait_tensor"
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if not has_kernel(name, "CompositeExplicitAutograd"):
        return
    call_kernel = wait.default._op_dk
    generic = torch._C.DispatchKey.CompositeExplicitAutograd

    @eager.never_compile
    def wait_tensor(tensor: Any) -> Any:
        return call_kernel(generic, tensor)

    def begin_wait(tensor: Any) -> int | None:
        timer.comm_bytes += size_of(tensor)
        return timer.begin_comm()

    kernel = eager.wrap(wait_tensor, eager.guard(part, begin_wait), eager.guard(part, timer.switch))
    library = torch.library.Library("_c10d_functional", "IMPL")
    libraries.append(library)
    for key in ("CPU", "CUDA"):
        if not has_kernel(name, key):
            library.impl("wait_tensor", kernel, key)


def watch_streams(part: Part, timer: Timer, stream: Any) -> None:
    """Times the training stream's waits for other streams, on which FSDP runs its collectives."""

    def begin_wait(waiting: Any, *args: Any, **kwargs: Any) -> int | None:
        return timer.begin_comm() if waiting == stream else None

    eager.around(part, torch.cuda.Stream, "wait_event", begin_wait, timer.switch)


class Backward:
    """Times DDP's wait for its gradients, which is in C++, in a callback at the end of the backward pass.

    Autograd calls callbacks in the order of their queueing. One that the pass's first node queues comes before DDP's.
    """

    def __init__(self, part: Part, timer: Timer) -> None:
        self.part = part
        self.timer = timer
        # The bytes that each of DDP's reducers sums in a backward pass.
        self.reducers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self.on_first_node = eager.guard(part, self.queue_callback)
        self.on_last_gradient = eager.guard(part, self.begin_wait)

    def watch_reducers(self) -> None:
        reducer = c10d.Reducer
        eager.around(self.part, reducer, "__init__", self.measure, lambda entry: self.reducers.update([entry]))
        eager.around(self.part, reducer, "prepare_for_backward", self.count_bytes)
        # DDP calls this before each forward pass of training, also under torch.compile.
        eager.around(self.part, reducer, "_rebuild_buckets", self.timer.begin_compute)
        eager.around(self.part, torch.distributed, "_register_comm_hook", self.leave_bytes_to_hook)

    def measure(self, reducer: Any, parameters: Any = (), *args: Any, **kwargs: Any) -> tuple[Any, int]:
        return reducer, size_of(parameters)

    def count_bytes(self, reducer: Any, *args: Any, **kwargs: Any) -> None:
        self.timer.comm_bytes += self.reducers.get(reducer, 0)

    def leave_bytes_to_hook(self, reducer: Any, *args: Any, **kwargs: Any) -> None:
        """A communication hook calls its collectives from Python, where they are counted."""
        self.reducers[reducer] = 0

    def begin(self, tensors: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not self.timer.is_training_thread():
            self.timer.thread = threading.get_ident()
        self.timer.forward.disarm()
        self.timer.begin_compute()
        if not self.reducers or autograd.is_compiled():
            return None
        root = tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors
        node = getattr(root, "grad_fn", None)
        return None if node is None else node.register_hook(self.on_first_node)

    def queue_callback(self, *_: Any) -> None:
        torch.autograd.Variable._execution_engine.queue_callback(self.on_last_gradient)

    def begin_wait(self) -> None:
        self.timer.switch(COMM)

    def end(self, hook: Any) -> None:
        hook.remove()
        if self.timer.activity == COMM:
            self.timer.switch(COMPUTE)
