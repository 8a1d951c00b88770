// The kernels behind device.Kernels. After a change, run scripts/generate-ptx.
#include "kernel.h"

// One item for each element of c. The strides are in elements.
KERNEL(mat_mul, Out<float> c, In<float> a, In<float> b, int64_t cols, int64_t inner,
       int64_t a_row, int64_t a_col, int64_t b_row, int64_t b_col, int32_t accumulate) {
  EACH(i) {
    int64_t row = i / cols, col = i % cols;
    float sum = 0;
    for (int64_t k = 0; k < inner; k++) sum += a[row * a_row + k * a_col] * b[k * b_row + col * b_col];
    c[i] = accumulate ? sum + c[i] : sum;
  }
}

KERNEL(add_bias, Out<float> y, In<float> bias, int64_t cols) {
  EACH(i) y[i] += bias[i % cols];
}

// One item for each column.
KERNEL(add_rows, Out<float> sum, In<float> x, int64_t rows) {
  EACH(col) {
    float total = sum[col];
    for (int64_t row = 0; row < rows; row++) total += x[row * n + col];
    sum[col] = total;
  }
}

// One item for each row.
KERNEL(cross_entropy, Out<float> losses, Out<float> grad, In<float> logits, In<int32_t> labels,
       int64_t classes, float scale) {
  EACH(row) {
    int64_t first = row * classes, end = first + classes, label = first + labels[row];
    float top = logits[first];  // taken off, so that no exponential overflows
    for (int64_t j = first + 1; j < end; j++) top = fmaxf(top, logits[j]);
    float sum = 0;
    for (int64_t j = first; j < end; j++) sum += grad[j] = expf(logits[j] - top);
    losses[row] = scale * (logf(sum) - (logits[label] - top));
    for (int64_t j = first; j < end; j++) grad[j] = scale * (grad[j] / sum - (j == label ? 1.0f : 0.0f));
  }
}

// A sum is folded into n lanes, then into fewer. Lane i takes every n-th element
// from i on: reads coalesce, and unlike with atomics the order is fixed.
KERNEL(fold_floats, Out<double> lanes, In<float> x, int64_t count, int32_t square) {
  EACH(i) {
    double sum = 0;
    for (int64_t j = i; j < count; j += n) sum += square ? double(x[j]) * x[j] : double(x[j]);
    lanes[i] = sum;
  }
}

KERNEL(fold_doubles, Out<double> lanes, In<double> x, int64_t count, int32_t accumulate) {
  EACH(i) {
    double sum = 0;
    for (int64_t j = i; j < count; j += n) sum += x[j];
    lanes[i] = accumulate ? sum + lanes[i] : sum;
  }
}

// Reads floats as bits, which no floating-point option of a compiler can affect.
KERNEL(count_nonfinite, Out<double> counts, In<uint32_t> x, In<int64_t> ends, int64_t segments) {
  const uint32_t exponent = 0x7f800000;
  EACH(i) {
    if ((x[i] & exponent) != exponent) continue;
    int64_t low = 0, high = segments - 1;  // finds the first segment that ends after i
    while (low < high) {
      int64_t middle = (low + high) / 2;
      if (ends[middle] > i) high = middle;
      else low = middle + 1;
    }
    atomicAdd(&counts[low], 1.0);  // whole numbers add exactly, so in any order
  }
}

KERNEL(adam, Out<float> params, In<float> grads, Out<float> m, Out<float> v,
       float rate1, float rate2, float size, float unbias2, float eps, float decay) {
  EACH(i) {
    float g = grads[i] + decay * params[i];
    float first = m[i] += (g - m[i]) * rate1;
    float second = v[i] += (g * g - v[i]) * rate2;
    params[i] -= size * first / (sqrtf(second) * unbias2 + eps);
  }
}
