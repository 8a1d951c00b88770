// What a kernel is written with. Kernels compile twice: with nvcc, into the PTX
// that ships, and as host C++ for the tests' stand-in driver, which defines
// KERNEL, In and Out in its own way. So threads share no memory and never wait
// for each other, and a buffer is reached only by an index.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
// A kernel's first parameter, n, is the number of items that it works on.
#define KERNEL(name, ...) extern "C" __global__ void name(int64_t n, __VA_ARGS__)

template <class T> using In = const T *;
template <class T> using Out = T *;
#endif

// Visits this thread's share of the n items, whatever the size of the grid.
#define EACH(i) \
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += int64_t(gridDim.x) * blockDim.x)
