// Operands of any float type. A thread moves a quad of four adjacent elements at a
// time, in one instruction where it is whole and aligned. The type is a parameter
// and not a template's: these kernels wait for memory, not for a branch that all
// threads take alike, and the driver has a third of the PTX to compile.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernel.h"

// The values of device.DType.
enum Type : int64_t { kFloat16 = 6, kFloat32 = 7, kBFloat16 = 9 };

template <class T> struct alignas(4 * sizeof(T)) Four {
  T elements[4];
  DEVICE T &operator[](int e) { return elements[e]; }
  DEVICE T operator[](int e) const { return elements[e]; }
};
using Quad = Four<float>;

// Visits the first column of each quad that is this lane's.
#define QUADS(col, cols) for (int col = 4 * threadIdx.x; col < (cols); col += 4 * blockDim.x)
#define FOUR(e) for (int e = 0; e < 4; e++)

template <class T> RARE Four<T> read_singly(Array<T> from, int64_t first, int count) {
  Four<T> q;
  FOUR(e) q[e] = e < count ? from[first + e] : T(0);
  return q;
}

template <class T> RARE void write_singly(Array<T> to, int64_t first, int count, Four<T> q) {
  FOUR(e) if (e < count) to[first + e] = q[e];
}

// Row is a run of elements. It reads as zeros past its end, and everywhere if its operand is left out.
struct Row {
  uint64_t address;
  Type type;
  int64_t first;
  int cols;

  DEVICE Quad operator[](int col) const {
    if (!address) return {};
    if (type == kFloat32) return read<float>(col);
    Four<uint16_t> bits = read<uint16_t>(col);
    Quad q;
    if (type == kFloat16) FOUR(e) q[e] = __half2float(__ushort_as_half(bits[e]));
    else FOUR(e) q[e] = __bfloat162float(__ushort_as_bfloat16(bits[e]));
    return q;
  }

  DEVICE void set(int col, Quad q) const {
    if (type == kFloat32) return write(col, q);
    Four<uint16_t> bits;
    if (type == kFloat16) FOUR(e) bits[e] = __half_as_ushort(__float2half_rn(q[e]));
    else FOUR(e) bits[e] = __bfloat16_as_ushort(__float2bfloat16_rn(q[e]));
    write(col, bits);
  }

  DEVICE void add(int col, Quad q) const {
    Quad before = (*this)[col];
    FOUR(e) q[e] += before[e];
    set(col, q);
  }

  DEVICE bool has(int col) const { return col < cols; }

 private:
  template <class T> DEVICE bool whole(int col) const {
    return has(col + 3) && (address / sizeof(T) + first) % 4 == 0;
  }

  template <class T> DEVICE Four<T> &quad(int col) const { return memory<Four<T>>(address, (first + col) * int64_t(sizeof(T))); }

  template <class T> DEVICE Four<T> read(int col) const {
    if (whole<T>(col)) return quad<T>(col);
    return read_singly(Array<T>{address}, first + col, cols - col);
  }

  template <class T> DEVICE void write(int col, Four<T> q) const {
    if (whole<T>(col)) quad<T>(col) = q;
    else write_singly(Array<T>{address}, first + col, cols - col, q);
  }
};

// Tensor is a device.Tensor. Its address is 0 if it is left out.
struct Tensor {
  uint64_t address;
  Type type;

  DEVICE Row part(int64_t first, int count) const { return {address, type, first, count}; }
  DEVICE Row row(int64_t i, int cols) const { return part(i * cols, cols); }
};

// Floats is a buffer that is known to hold float32, which spares the branches.
struct Floats : Array<float> {
  DEVICE Row part(int64_t first, int count) const { return {address, kFloat32, first, count}; }
};

// Matrix is a device.Matrix that is single and not transposed.
struct Matrix {
  Tensor tensor;
  int64_t rows, cols, stride;

  DEVICE Row row(int64_t i) const { return tensor.part(i * stride, cols); }
  // The same row of a dense tensor with this one's shape.
  DEVICE Row row_of(Tensor other, int64_t i = 0) const { return other.row(i, cols); }
};
