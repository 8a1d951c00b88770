// The kernels of device.Optimizers. An item is a piece.
#pragma once

#include "checks.h"

// Step is a device.Step.
struct Step {
  float grad_scale, lr, decay, momentum, rate1, rate2, unbias1, unbias2, eps;
  bool decoupled;

  DEVICE void track(float &m, float &v, float g) const { m += (g - m) * rate1, v += (g * g - v) * rate2; }
  DEVICE float direction(float m, float v) const { return m * unbias1 / (sqrtf(v) * unbias2 + eps); }
};

// Span is one piece of a shard.
struct Span {
  Row params, m, v, grads, working;
  float decay;

  DEVICE void update(int col, Quad p) const {
    params.set(col, p);
    if (working.address) working.set(col, p);
  }
};

// Shard is a device.Shard.
struct Shard {
  Floats params, m, v;
  Tensor grads, working;
  Array<Piece> pieces;

  DEVICE Span span(int64_t i, Step step) const {
    Piece piece = pieces[i];
    auto of = [&](auto buffer) { return buffer.part(piece.start, piece.count); };
    return {of(params), of(m), of(v), of(grads), of(working), piece.decays ? step.decay : 0};
  }
};

KERNEL(sgd, Shard shard, Step step) {
  EACH(i) {
    Span s = shard.span(i, step);
    QUADS(col, s.params.cols) {
      Quad p = s.params[col], g = s.grads[col];
      FOUR(e) g[e] = g[e] * step.grad_scale + s.decay * p[e];
      if (step.momentum != 0) {
        Quad m = s.m[col];
        FOUR(e) g[e] += step.momentum * m[e];
        s.m.set(col, g);
      }
      FOUR(e) p[e] -= step.lr * g[e];
      s.update(col, p);
    }
  }
}

KERNEL(adam, Shard shard, Step step) {
  EACH(i) {
    Span s = shard.span(i, step);
    float pull = step.decoupled ? 0 : s.decay, shrink = step.decoupled ? 1 - step.lr * s.decay : 1;
    QUADS(col, s.params.cols) {
      Quad p = s.params[col], m = s.m[col], v = s.v[col], g = s.grads[col];
      FOUR(e) {
        step.track(m[e], v[e], g[e] * step.grad_scale + pull * p[e]);
        p[e] = p[e] * shrink - step.lr * step.direction(m[e], v[e]);
      }
      s.m.set(col, m), s.v.set(col, v), s.update(col, p);
    }
  }
}

// It leaves two sums for each piece, for add_pieces.
KERNEL(lamb_moments, Array<double> sums, Shard shard, Step step) {
  EACH(i) {
    Span s = shard.span(i, step);
    double params = 0, updates = 0;
    QUADS(col, s.params.cols) {
      Quad p = s.params[col], m = s.m[col], v = s.v[col], g = s.grads[col];
      FOUR(e) if (s.params.has(col + e)) {
        step.track(m[e], v[e], g[e] * step.grad_scale);
        double u = step.direction(m[e], v[e]) + s.decay * p[e];
        params += double(p[e]) * p[e], updates += u * u;
      }
      s.m.set(col, m), s.v.set(col, v);
    }
    params = team_sum(params), updates = team_sum(updates);
    if (leads()) sums[2 * i] = params, sums[2 * i + 1] = updates;
  }
}

KERNEL(lamb_apply, Array<double> norms, Shard shard, Step step) {
  EACH(i) {
    Span s = shard.span(i, step);
    double params = norms[2 * shard.pieces[i].tensor], updates = norms[2 * shard.pieces[i].tensor + 1];
    float rate = params == 0 || updates == 0 ? step.lr : step.lr * float(sqrt(params / updates));
    QUADS(col, s.params.cols) {
      Quad p = s.params[col], m = s.m[col], v = s.v[col];
      FOUR(e) p[e] -= rate * (step.direction(m[e], v[e]) + s.decay * p[e]);
      s.update(col, p);
    }
  }
}
