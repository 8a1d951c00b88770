// What a kernel is written with. Kernels compile twice: with nvcc, into the PTX
// that ships, and as host C++ for the tests' stand-in driver, which defines
// KERNEL, DEVICE, RARE and memory in its own way.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
// A kernel's first parameter, n, is the number of items that it works on.
#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(256) name(int64_t n, __VA_ARGS__)
#define DEVICE __device__ __forceinline__
// A function off the common path, of which one copy keeps the PTX small.
#define RARE __device__ __noinline__

// The value so many bytes after an operand's address. It is the only way to global memory.
template <class T> DEVICE T &memory(uint64_t address, int64_t bytes) {
  return *static_cast<T *>(__cvta_global_to_generic(address + bytes));
}
#endif

template <class T> struct Array {
  uint64_t address;
  DEVICE T &operator[](int64_t i) const { return memory<T>(address, i * int64_t(sizeof(T))); }
};

template <class T> DEVICE T least(T a, T b) { return a < b ? a : b; }

// A team of threads works on each item. Its lanes run along the block's x, and
// number a power of two. Teams up to a warp wide share a block, along its y; a
// wider one has the block to itself. The width depends only on the operands'
// shapes, and so does the order of every sum: no result depends on the GPU's size.

// Visits this team's share of the n items, whatever the size of the grid.
#define EACH(i) \
  for (int64_t i = int64_t(blockIdx.x) * blockDim.y + threadIdx.y; i < n; i += int64_t(gridDim.x) * blockDim.y)

// Visits this lane's share of count things.
#define LANES(i, count) for (int64_t i = threadIdx.x; i < (count); i += blockDim.x)

DEVICE bool leads() { return threadIdx.x == 0; }

// Combines one value from each lane, and gives every lane the same result.
template <class T, class Op> DEVICE T across(T value, Op op) {
  const unsigned warp = 32, width = least(blockDim.x, warp);
  const unsigned mask = width == warp ? ~0u : ((1u << width) - 1) << (threadIdx.y * width % warp);
  for (unsigned distance = width / 2; distance > 0; distance /= 2) value = op(value, __shfl_xor_sync(mask, value, distance));
  if (blockDim.x <= warp) return value;

  __shared__ T warps[8];
  if (threadIdx.x % warp == 0) warps[threadIdx.x / warp] = value;
  __syncthreads();
  value = warps[0];
  for (unsigned i = 1; i < 8; i++)
    if (i < blockDim.x / warp) value = op(value, warps[i]);
  __syncthreads();  // the next call writes there again
  return value;
}

template <class T> DEVICE T team_sum(T value) {
  return across(value, [](T a, T b) { return a + b; });
}

// It passes over a NaN.
DEVICE float team_max(float value) {
  return across(value, [](float a, float b) { return fmaxf(a, b); });
}
