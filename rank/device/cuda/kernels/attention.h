// The kernels of device.Attention. An item is a row of [Count, Heads, Length] rows.
#pragma once

#include "matrix.h"

// Sequences is a device.Sequences.
struct Sequences {
  int64_t heads, length;
  Array<int32_t> starts, keys;

  DEVICE int64_t sequence(int64_t i) const { return i / (heads * length); }
  DEVICE int64_t head(int64_t i) const { return i / length % heads; }

  // Where item i is in the packed matrix, read as a row for each head of each token; or -1 for padding.
  DEVICE int64_t packed(int64_t i) const {
    int64_t token = starts[sequence(i)] + i % length;
    return token < starts[sequence(i) + 1] ? token * heads + head(i) : -1;
  }
};

KERNEL(split_heads, Tensor padded, Tensor packed, Tensor bias, Sequences s, int64_t size) {
  EACH(i) {
    int64_t from = s.packed(i), head = s.head(i);
    QUADS(col, size) {
      Quad q{};
      if (from >= 0) {
        Quad x = packed.row(from, size)[col], b = bias.row(head, size)[col];
        FOUR(e) q[e] = x[e] + b[e];
      }
      padded.row(i, size).set(col, q);
    }
  }
}

KERNEL(merge_heads, Tensor packed, Tensor padded, Sequences s, int64_t size) {
  EACH(i) {
    int64_t to = s.packed(i);
    if (to >= 0) QUADS(col, size) packed.row(to, size).set(col, padded.row(i, size)[col]);
  }
}

KERNEL(softmax, Tensor x, Sequences s, float scale) {
  EACH(i) {
    Row row = x.row(i, s.length), attended = x.part(row.first, s.keys[s.sequence(i)]);
    float top = -INFINITY, sum = 0;  // the greatest is taken off, so that no exponential overflows
    QUADS(col, attended.cols) {
      Quad q = attended[col];
      FOUR(e) if (attended.has(col + e)) top = fmaxf(top, q[e]);
    }
    top = team_max(top);
    auto exponentials = [&](int col) {
      Quad q = attended[col];
      FOUR(e) q[e] = attended.has(col + e) ? expf(scale * (q[e] - top)) : 0;
      return q;
    };
    QUADS(col, attended.cols) {
      Quad q = exponentials(col);
      FOUR(e) sum += q[e];
    }
    float share = 1 / team_sum(sum);
    QUADS(col, row.cols) {
      Quad q = exponentials(col);
      FOUR(e) if (attended.has(col + e)) q[e] *= share;
      row.set(col, q);
    }
  }
}

KERNEL(softmax_grad, Tensor dy, Matrix y, float scale) {
  EACH(i) {
    float along = 0;
    QUADS(col, y.cols) {
      Quad p = y.row(i)[col], d = y.row_of(dy, i)[col];
      FOUR(e) along += p[e] * d[e];
    }
    along = team_sum(along);
    QUADS(col, y.cols) {
      Quad p = y.row(i)[col], d = y.row_of(dy, i)[col];
      FOUR(e) d[e] = scale * p[e] * (d[e] - along);
      y.row_of(dy, i).set(col, d);
    }
  }
}
