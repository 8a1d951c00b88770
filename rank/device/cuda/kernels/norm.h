// Layer and batch normalisation. Unless a comment says otherwise, an item is a row.
#pragma once

#include "columns.h"

// Norm is a device.Norm.
struct Norm {
  Tensor gain, bias;
  Floats stats;
};

KERNEL(layer_norm, Tensor y, Matrix x, Norm norm, float eps) {
  EACH(i) {
    Row in = x.row(i);
    float sum = 0, squares = 0;
    QUADS(col, in.cols) {
      Quad q = in[col];
      sum += (q[0] + q[1]) + (q[2] + q[3]);
    }
    float mean = team_sum(sum) / in.cols;
    QUADS(col, in.cols) {
      Quad q = in[col];
      FOUR(e) if (in.has(col + e)) squares += (q[e] - mean) * (q[e] - mean);
    }
    float scale = 1 / sqrtf(team_sum(squares) / in.cols + eps);
    if (leads()) norm.stats[i] = mean, norm.stats[n + i] = scale;
    QUADS(col, in.cols) {
      Quad q = in[col], gain = x.row_of(norm.gain)[col], bias = x.row_of(norm.bias)[col];
      FOUR(e) q[e] = (q[e] - mean) * scale * gain[e] + bias[e];
      x.row_of(y, i).set(col, q);
    }
  }
}

KERNEL(layer_norm_grad, Tensor dx, Tensor dy, Matrix x, Norm norm) {
  EACH(i) {
    float mean = norm.stats[i], scale = norm.stats[n + i], sum = 0, along = 0;
    QUADS(col, x.cols) {
      Quad q = x.row(i)[col], d = x.row_of(dy, i)[col], gain = x.row_of(norm.gain)[col];
      FOUR(e) sum += d[e] * gain[e], along += d[e] * gain[e] * ((q[e] - mean) * scale);
    }
    sum = team_sum(sum) / x.cols, along = team_sum(along) / x.cols;
    QUADS(col, x.cols) {
      Quad q = x.row(i)[col], d = x.row_of(dy, i)[col], gain = x.row_of(norm.gain)[col];
      FOUR(e) d[e] = scale * (d[e] * gain[e] - sum - (q[e] - mean) * scale * along);
      x.row_of(dx, i).set(col, d);
    }
  }
}

// The gradients of the gain and of the bias, by slices.
KERNEL(slice_layer_norm_grad, Slices slices, Tensor dy, Matrix x, Floats stats) {
  EACH(i) slices.fill(i, x.rows, [&](Sums &sums, int64_t row, int col) {
    Quad q = x.row(row)[col], d = x.row_of(dy, row)[col];
    float mean = stats[row], scale = stats[x.rows + row];
    FOUR(e) sums.first[e] += d[e] * ((q[e] - mean) * scale), sums.second[e] += d[e];
  });
}

// An item is a quad of columns. With no slices, the statistics are the running ones.
KERNEL(batch_norm_stats, Slices slices, int64_t rows, int64_t cols, Floats stats, Floats running, float momentum, float eps) {
  EACH(quad) {
    Sums total = slices.total(quad);
    FOUR(e) {
      int64_t col = 4 * quad + e;
      if (!leads() || col >= cols) continue;
      double mean = running[col], variance = running[cols + col];
      if (slices.count > 0) {
        mean = total.first[e] / rows, variance = total.second[e] / rows - mean * mean;
        if (variance < 0) variance = 0;  // by rounding
      }
      if (slices.count > 0 && momentum != 0) {
        running[col] += momentum * (float(mean) - running[col]);
        running[cols + col] += momentum * (float(rows > 1 ? variance * rows / (rows - 1) : 0) - running[cols + col]);
      }
      stats[col] = mean, stats[cols + col] = 1 / sqrt(variance + eps);
    }
  }
}

// A quad of x, less its columns' means and times their scales.
DEVICE Quad standardised(Matrix x, Floats stats, int64_t row, int col) {
  Quad q = x.row(row)[col], mean = stats.part(0, x.cols)[col], scale = stats.part(x.cols, x.cols)[col];
  FOUR(e) q[e] = (q[e] - mean[e]) * scale[e];
  return q;
}

KERNEL(batch_norm, Tensor y, Matrix x, Tensor residual, Norm norm, bool relu) {
  EACH(i) QUADS(col, x.cols) {
    Quad q = standardised(x, norm.stats, i, col), r = x.row_of(residual, i)[col];
    Quad gain = x.row_of(norm.gain)[col], bias = x.row_of(norm.bias)[col];
    FOUR(e) {
      q[e] = q[e] * gain[e] + bias[e] + r[e];
      if (relu && q[e] < 0) q[e] = 0;
    }
    x.row_of(y, i).set(col, q);
  }
}

// The gradients of the gain and of the bias, by slices. Given y, it first zeroes dy where y is.
KERNEL(slice_batch_norm_grad, Slices slices, Tensor dy, Matrix x, Tensor y, Floats stats) {
  EACH(i) slices.fill(i, x.rows, [&](Sums &sums, int64_t row, int col) {
    Quad unit = standardised(x, stats, row, col), d = x.row_of(dy, row)[col];
    if (y.address) {
      Quad out = x.row_of(y, row)[col];
      FOUR(e) if (out[e] == 0) d[e] = 0;
      x.row_of(dy, row).set(col, d);
    }
    FOUR(e) sums.first[e] += d[e] * unit[e], sums.second[e] += d[e];
  });
}

// Totals has the gradient of the gain, and then that of the bias.
KERNEL(batch_norm_grad, Tensor dx, Tensor dy, Matrix x, Norm norm, Floats totals, float per_row) {
  EACH(i) QUADS(col, x.cols) {
    Quad unit = standardised(x, norm.stats, i, col), d = x.row_of(dy, i)[col];
    Quad gain = x.row_of(norm.gain)[col], scale = norm.stats.part(x.cols, x.cols)[col];
    Quad along = totals.part(0, x.cols)[col], sum = totals.part(x.cols, x.cols)[col];
    FOUR(e) d[e] = gain[e] * scale[e] * (d[e] - (sum[e] + unit[e] * along[e]) * per_row);
    x.row_of(dx, i).set(col, d);
  }
}
