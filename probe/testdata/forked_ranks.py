"""Runs ranks as forked children, so that PyTorch is imported once."""

import gc
import os
import signal
import sys
import tempfile

import torch.distributed as dist


def run(size, main):
    """Returns, in the parent alone, once every rank has ended."""
    if "RANK_STORE" in os.environ:
        be_rank(size, main)
    os.environ["RANK_STORE"] = os.path.join(tempfile.mkdtemp(), "store")
    sys.stdout.flush()
    children = [start(rank, size, main) for rank in range(size)]
    while children:
        child, status = os.wait()
        children.remove(child)
        if status != 0:
            for other in children:
                os.kill(other, signal.SIGKILL)
            sys.exit(f"a rank ended with the status {status}")


def start(rank, size, main):
    child = os.fork()
    if child != 0:
        return child
    os.environ["RANK"] = str(rank)
    # An old PyTorch gives the probe no way to notice that a forked child has become a rank.
    if not hasattr(dist.distributed_c10d, "_update_default_pg"):
        os.execv(sys.executable, [sys.executable, *sys.argv])
    be_rank(size, main)


def be_rank(size, main):
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", init_method="file://" + os.environ["RANK_STORE"], rank=rank, world_size=size)
    main(rank)
    dist.barrier()
    gc.collect()  # A model keeps gloo's threads alive, and one that runs while Python exits can abort the process.
    dist.destroy_process_group()
    sys.exit(0)
