// What nvcc would give a kernel's threads. Each runs on a stack of its own, so that it can wait for others.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

struct Dim {
  unsigned x, y;
};
extern Dim gridDim, blockDim, blockIdx, threadIdx;

namespace standin {

// Calls body once for each thread of the block blockIdx. A Fault in any of them is thrown here.
void run_block(const std::function<void()> &body);

uint64_t shuffle(unsigned mask, uint64_t bits, unsigned distance);

}  // namespace standin

void __syncthreads();

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned distance) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = standin::shuffle(mask, bits, distance);
  memcpy(&value, &bits, sizeof value);
  return value;
}
