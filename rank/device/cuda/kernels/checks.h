// The kernels of device.Checks. One kernel leaves a sum for each piece or run, and another adds those up.
#pragma once

#include "matrix.h"

// Piece is a device.Piece.
struct Piece {
  int64_t start;
  int32_t count, tensor;
  int64_t decays;
};

// Sets sums[i] to that of term(x) over piece i.
template <class Term> DEVICE void sum_pieces(int64_t n, Array<double> sums, Tensor x, Array<Piece> pieces, Term term) {
  EACH(i) {
    Row row = x.part(pieces[i].start, pieces[i].count);
    double sum = 0;
    QUADS(col, row.cols) {
      Quad q = row[col];
      FOUR(e) sum += term(q[e]);
    }
    sum = team_sum(sum);
    if (leads()) sums[i] = sum;
  }
}

KERNEL(sum_squares, Array<double> sums, Tensor x, Array<Piece> pieces) {
  sum_pieces(n, sums, x, pieces, [](float v) { return double(v) * v; });
}

KERNEL(count_nonfinite, Array<double> sums, Tensor x, Array<Piece> pieces) {
  sum_pieces(n, sums, x, pieces, [](float v) { return fabsf(v) < INFINITY ? 0.0 : 1.0; });
}

// An item is a piece, which has so many sums. A tensor's first adds those of all its pieces to its totals.
KERNEL(add_pieces, Array<double> totals, Array<double> sums, Array<Piece> pieces, int64_t each) {
  EACH(i) {
    int32_t tensor = pieces[i].tensor;
    if (i > 0 && pieces[i - 1].tensor == tensor) continue;
    for (int64_t which = 0; which < each; which++) {
      double sum = 0;
      for (int64_t j = i + threadIdx.x; j < n && pieces[j].tensor == tensor; j += blockDim.x) sum += sums[j * each + which];
      sum = team_sum(sum);
      if (leads()) totals[tensor * each + which] += sum;
    }
  }
}

// An item is a run of count's elements.
KERNEL(sum_runs, Array<double> sums, Floats x, int64_t count, int64_t run) {
  EACH(i) {
    double sum = 0;
    LANES(j, least(run, count - i * run)) sum += x[i * run + j];
    sum = team_sum(sum);
    if (leads()) sums[i] = sum;
  }
}

// The one item is the total.
KERNEL(add_runs, Array<double> total, Array<double> sums, int64_t runs) {
  EACH(i) {
    double sum = 0;
    LANES(j, runs) sum += sums[j];
    sum = team_sum(sum);
    if (leads()) total[i] += sum;
  }
}

// An item is a run of count's words.
KERNEL(checksum, Array<unsigned long long> total, Array<uint32_t> x, int64_t count, int64_t run) {
  EACH(i) {
    unsigned long long sum = 0;
    LANES(j, least(run, count - i * run)) sum += uint64_t(x[i * run + j]) * uint32_t(2 * (i * run + j) + 1);
    sum = team_sum(sum);
    if (leads()) atomicAdd(&total[0], sum);  // integers add exactly, so in any order
  }
}
