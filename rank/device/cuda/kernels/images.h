// The kernels of device.Images that slide a window. An item is a row of channels.
#pragma once

#include "matrix.h"

// Window is a device.Window. A tap is a place within it, row·kernel_w + column.
struct Window {
  int height, width, channels, kernel_h, kernel_w, stride, pad_h, pad_w, out_h, out_w;

  DEVICE int taps() const { return kernel_h * kernel_w; }

  // The pixel under a tap at one of the window's places, or -1 for padding.
  DEVICE int64_t pixel(int64_t place, int tap) const {
    int64_t image = place / (out_h * out_w);
    int within = place % (out_h * out_w);
    int y = within / out_w * stride - pad_h + tap / kernel_w, x = within % out_w * stride - pad_w + tap % kernel_w;
    return y < 0 || y >= height || x < 0 || x >= width ? -1 : (image * height + y) * width + x;
  }

  // Calls visit(place, tap) for each tap that lies on a pixel.
  template <class Visit> DEVICE void covering(int64_t pixel, Visit visit) const {
    int64_t image = pixel / (height * width);
    int within = pixel % (height * width), y = within / width + pad_h, x = within % width + pad_w;
    for (int i = least(y / stride, out_h - 1); i >= 0 && y - i * stride < kernel_h; i--)
      for (int j = least(x / stride, out_w - 1); j >= 0 && x - j * stride < kernel_w; j--)
        visit((image * out_h + i) * out_w + j, (y - i * stride) * kernel_w + x - j * stride);
  }
};

KERNEL(unfold, Tensor patches, Tensor x, Window w) {
  EACH(i) {
    int64_t pixel = w.pixel(i / w.taps(), i % w.taps());
    QUADS(col, w.channels) patches.row(i, w.channels).set(col, pixel < 0 ? Quad{} : x.row(pixel, w.channels)[col]);
  }
}

KERNEL(fold, Tensor dx, Tensor patches, Window w, bool accumulate) {
  EACH(pixel) QUADS(col, w.channels) {
    Quad sum{};
    w.covering(pixel, [&](int64_t place, int tap) {
      Quad q = patches.row(place * w.taps() + tap, w.channels)[col];
      FOUR(e) sum[e] += q[e];
    });
    Row out = dx.row(pixel, w.channels);
    accumulate ? out.add(col, sum) : out.set(col, sum);
  }
}

KERNEL(max_pool, Tensor y, Array<uint8_t> picks, Tensor x, Window w) {
  EACH(place) QUADS(col, w.channels) {
    Quad top{};
    Four<int> picked{{-1, -1, -1, -1}};
    for (int tap = 0; tap < w.taps(); tap++) {
      int64_t pixel = w.pixel(place, tap);
      if (pixel < 0) continue;
      Quad q = x.row(pixel, w.channels)[col];
      FOUR(e) if (picked[e] < 0 || q[e] > top[e] || q[e] != q[e]) top[e] = q[e], picked[e] = tap;
    }
    y.row(place, w.channels).set(col, top);
    FOUR(e) if (col + e < w.channels) picks[place * w.channels + col + e] = picked[e];
  }
}

KERNEL(max_pool_grad, Tensor dx, Tensor dy, Array<uint8_t> picks, Window w) {
  EACH(pixel) QUADS(col, w.channels) {
    Quad sum{};
    w.covering(pixel, [&](int64_t place, int tap) {
      Quad d = dy.row(place, w.channels)[col];
      FOUR(e) if (col + e < w.channels && picks[place * w.channels + col + e] == tap) sum[e] += d[e];
    });
    dx.row(pixel, w.channels).set(col, sum);
  }
}
