// Sums down the columns of a matrix, in two kernels. The first cuts the rows into
// slices, and has a thread for each quad of each slice. The second has a team for
// each quad, which adds up the slices.
#pragma once

#include "matrix.h"

// Sums is a quad's two sums.
struct Sums {
  Four<double> first, second;
};

// Slices holds Sums for each quad of each slice. Slice s has every count-th row from s on.
struct Slices {
  Array<Sums> sums;
  int64_t count, quads;

  // Fills item i, by calling add(sums, row, col) for each of its rows.
  template <class Add> DEVICE void fill(int64_t i, int64_t rows, Add add) const {
    Sums total{};
    int col = i % quads * 4;
    for (int64_t row = i / quads; row < rows; row += count) add(total, row, col);
    sums[i] = total;
  }

  DEVICE Sums total(int64_t quad) const {
    Sums total{};
    LANES(slice, count) {
      Sums part = sums[slice * quads + quad];
      FOUR(e) total.first[e] += part.first[e], total.second[e] += part.second[e];
    }
    FOUR(e) total.first[e] = team_sum(total.first[e]), total.second[e] = team_sum(total.second[e]);
    return total;
  }
};

DEVICE Quad narrowed(Four<double> wide) {
  Quad q;
  FOUR(e) q[e] = wide[e];
  return q;
}

// Adds each column's sums to first and to second, and sets kept to both, as rows. The last two are optional.
KERNEL(add_columns, Slices slices, int64_t cols, Tensor first, Tensor second, Floats kept) {
  EACH(quad) {
    Sums total = slices.total(quad);
    if (!leads()) continue;
    first.row(0, cols).add(4 * quad, narrowed(total.first));
    if (second.address) second.row(0, cols).add(4 * quad, narrowed(total.second));
    if (!kept.address) continue;
    kept.part(0, cols).set(4 * quad, narrowed(total.first));
    kept.part(cols, cols).set(4 * quad, narrowed(total.second));
  }
}

// The sums of x and of its squares.
KERNEL(slice_moments, Slices slices, Matrix x) {
  EACH(i) slices.fill(i, x.rows, [&](Sums &sums, int64_t row, int col) {
    Quad q = x.row(row)[col];
    FOUR(e) sums.first[e] += q[e], sums.second[e] += double(q[e]) * q[e];
  });
}
