"""One of two ranks that time gloo's all-reduce as `ringside bench` times its own.

Usage: allreduce_gloo.py RANK RENDEZVOUS_FILE BYTES:ITERATIONS:CYCLES...
Each cycle prints the size and the microseconds of one operation. Gloo works only in place.
"""

import sys
import time

import torch
import torch.distributed as dist


def microseconds(tensor: torch.Tensor, iterations: int) -> float:
    dist.all_reduce(tensor)
    dist.barrier()
    start = time.perf_counter()
    for _ in range(iterations):
        dist.all_reduce(tensor)
    elapsed = torch.tensor(time.perf_counter() - start)
    dist.all_reduce(elapsed)
    return float(elapsed) / 2 / iterations * 1e6


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=int(sys.argv[1]), world_size=2)
    for case in sys.argv[3:]:
        size, iterations, cycles = map(int, case.split(":"))
        tensor = torch.zeros(size // 4)
        for _ in range(cycles):
            print(size, microseconds(tensor, iterations))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
