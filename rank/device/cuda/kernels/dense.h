// The kernels of device.Dense. Unless a comment says otherwise, an item is a row.
#pragma once

#include "matrix.h"

// An item is a run of count's elements.
KERNEL(convert, Tensor dst, Tensor src, int64_t count, int64_t run, float scale, bool accumulate) {
  EACH(i) {
    int cols = least(run, count - i * run);
    Row in = src.part(i * run, cols), out = dst.part(i * run, cols);
    QUADS(col, cols) {
      Quad q = in[col];
      FOUR(e) q[e] *= scale;
      accumulate ? out.add(col, q) : out.set(col, q);
    }
  }
}

// As device.Dropout.Hash.
DEVICE uint32_t dropout_hash(uint32_t i, uint64_t key) {
  uint32_t x = i + uint32_t(key);
  x = (x ^ x >> 16) * 0x7feb352d;
  x ^= uint32_t(key >> 32);
  x = (x ^ x >> 15) * 0x846ca68b;
  return x ^ x >> 16;
}

KERNEL(combine, Tensor y, Matrix x, Tensor bias, Tensor residual, uint64_t key, uint32_t threshold, float boost) {
  EACH(i) QUADS(col, x.cols) {
    Quad q = x.row(i)[col], b = x.row_of(bias)[col], r = x.row_of(residual, i)[col];
    FOUR(e) q[e] = (q[e] + b[e]) * (dropout_hash(i * x.cols + col + e, key) < threshold ? 0 : boost) + r[e];
    x.row_of(y, i).set(col, q);
  }
}

// The values of device.Activation.
enum Activation : uint8_t { kGELU, kGELUTanh, kReLU, kTanh };

struct Point {
  float value, slope;
};

DEVICE Point evaluate(Activation f, float x) {
  switch (f) {
    case kGELU: {
      float below = 0.5f + 0.5f * erff(x * 0.70710678f);
      return {x * below, below + x * expf(-0.5f * x * x) * 0.39894228f};
    }
    case kGELUTanh: {
      const float outer = 0.79788456f, cubic = 0.044715f;
      float t = tanhf(outer * (x + cubic * x * x * x)), below = 0.5f + 0.5f * t;
      return {x * below, below + 0.5f * x * (1 - t * t) * outer * (1 + 3 * cubic * x * x)};
    }
    case kReLU: return x <= 0 ? Point{0, 0} : Point{x, 1};
    default: {
      float t = tanhf(x);
      return {t, 1 - t * t};
    }
  }
}

KERNEL(activate, Tensor y, Matrix x, Tensor bias, Activation f) {
  EACH(i) QUADS(col, x.cols) {
    Quad q = x.row(i)[col], b = x.row_of(bias)[col];
    FOUR(e) q[e] = evaluate(f, q[e] + b[e]).value;
    x.row_of(y, i).set(col, q);
  }
}

KERNEL(activate_grad, Tensor dy, Matrix x, Tensor bias, Activation f) {
  EACH(i) QUADS(col, x.cols) {
    Quad q = x.row(i)[col], b = x.row_of(bias)[col], d = x.row_of(dy, i)[col];
    FOUR(e) d[e] *= evaluate(f, q[e] + b[e]).slope;
    x.row_of(dy, i).set(col, d);
  }
}

KERNEL(gather, Matrix y, Tensor table, Array<int32_t> index, bool accumulate) {
  EACH(i) QUADS(col, y.cols) {
    Quad q = y.row_of(table, index[i])[col];
    accumulate ? y.row(i).add(col, q) : y.row(i).set(col, q);
  }
}

// Scatter is ScatterAdd's list of rows, cut into chunks so that a target with
// thousands of rows, as a segment's embedding has, is not left to one team.
struct Scatter {
  Array<int32_t> to, from;
  int64_t count, chunk;

  DEVICE bool continues(int64_t i) const { return i > 0 && to[i] == to[i - 1]; }

  // The sum of entry i's row, and of the later ones in its chunk that have its target.
  DEVICE Quad sum(Matrix x, int64_t i, int col) const {
    Quad sum{};
    for (int64_t end = least(count, (i / chunk + 1) * chunk), target = to[i]; i < end && to[i] == target; i++) {
      Quad q = x.row(from[i])[col];
      FOUR(e) sum[e] += q[e];
    }
    return sum;
  }
};

// An item is a chunk. Its row of carries is what it has for the previous chunk's last target.
KERNEL(scatter_carry, Floats carries, Matrix x, Scatter s) {
  EACH(i) if (s.continues(i * s.chunk)) {
    QUADS(col, x.cols) carries.part(i * x.cols, x.cols).set(col, s.sum(x, i * s.chunk, col));
  }
}

// An item is an entry. Only a target's first does anything.
KERNEL(scatter_add, Tensor table, Floats carries, Matrix x, Scatter s) {
  EACH(i) if (!s.continues(i)) {
    QUADS(col, x.cols) {
      Quad sum = s.sum(x, i, col);
      for (int64_t next = i / s.chunk + 1; next * s.chunk < n && s.to[next * s.chunk] == s.to[i]; next++) {
        Quad q = carries.part(next * x.cols, x.cols)[col];
        FOUR(e) sum[e] += q[e];
      }
      x.row_of(table, s.to[i]).add(col, sum);
    }
  }
}

KERNEL(cross_entropy, Floats losses, Floats hits, Matrix logits, Tensor bias, Array<int32_t> labels, float scale) {
  EACH(i) {
    Row row = logits.row(i);
    auto biased = [&](int col) {
      Quad z = row[col], b = logits.row_of(bias)[col];
      FOUR(e) z[e] = row.has(col + e) ? z[e] + b[e] : -INFINITY;
      return z;
    };
    float top = -INFINITY, sum = 0;  // the greatest is taken off, so that no exponential overflows
    QUADS(col, row.cols) {
      Quad z = biased(col);
      FOUR(e) top = fmaxf(top, z[e]);
    }
    top = team_max(top);
    int best = row.cols, label = labels[i];
    QUADS(col, row.cols) {
      Quad z = biased(col);
      FOUR(e) {
        sum += expf(z[e] - top);
        if (z[e] == top) best = least(best, col + e);
      }
    }
    sum = team_sum(sum), best = across(best, [](int a, int b) { return least(a, b); });
    float share = scale / sum;
    QUADS(col, row.cols) {
      Quad z = biased(col);
      FOUR(e) {
        if (col + e == label) losses[i] = logf(sum) + (top - z[e]), hits[i] = best == label && sum == sum;
        z[e] = (expf(z[e] - top) - (col + e == label ? sum : 0)) * share;
      }
      row.set(col, z);
    }
  }
}
