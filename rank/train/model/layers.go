package model

import (
	"math"

	"ringside/rank/device"
	"ringside/rank/train/arena"
)

// none is an operand that is left out.
var none device.Tensor

// linear is x·Wᵀ + b, with W of shape [out, in]. The bias is added by whichever kernel comes next.
type linear struct {
	in, out      int
	weight, bias int
}

func (m *Model) linear(name string, in, out int, weight, bias drawer) linear {
	return linear{in, out, m.param(name+".weight", weight, out, in), m.param(name+".bias", bias, out)}
}

// torchLinear starts as PyTorch's does: uniform within ±1/√in.
func (m *Model) torchLinear(name string, in, out int) linear {
	draw := uniform(1 / math.Sqrt(float64(in)))
	return m.linear(name, in, out, draw, draw)
}

// multiply returns x·Wᵀ, [rows, out], which it puts in y.
func (l linear) multiply(p *Pass, y device.Tensor, x device.Matrix) device.Matrix {
	product := y.Matrix(x.Rows, l.out)
	p.Device.MatMul(product, x, p.Weights.Value(l.weight).Matrix(l.out, l.in).T(), false)
	return product
}

func (l linear) biases(p *Pass) device.Tensor { return p.Weights.Value(l.bias) }

// backward adds to the layer's gradients, so a layer may be applied more than
// once. It sets dx, or adds to it, and returns it.
func (l linear) backward(p *Pass, dx device.Tensor, dy, x device.Matrix, accumulate bool) device.Matrix {
	p.Device.MatMul(p.Weights.Grad(l.weight).Matrix(l.out, l.in), dy.T(), x, true)
	p.Device.AddRows(p.Weights.Grad(l.bias), dy)
	grad := dx.Matrix(x.Rows, l.in)
	p.Device.MatMul(grad, dy, p.Weights.Value(l.weight).Matrix(l.out, l.in), accumulate)
	return grad
}

// activated is f(x·Wᵀ + b).
type activated struct {
	linear
	f            device.Activation
	product, out device.Tensor
}

func (a *activated) reserve(kept *arena.Arena, kind device.DType, rows int) {
	a.product = kept.Take(kind, rows, a.linear.out)
	a.out = kept.Take(kind, rows, a.linear.out)
}

func (a *activated) output(rows int) device.Matrix { return a.out.Matrix(rows, a.linear.out) }

func (a *activated) forward(p *Pass, x device.Matrix) device.Matrix {
	p.Device.Activate(a.output(x.Rows), a.multiply(p, a.product, x), a.biases(p), a.f)
	return a.output(x.Rows)
}

// backward overwrites dy.
func (a *activated) backward(p *Pass, dx device.Tensor, dy, x device.Matrix, accumulate bool) device.Matrix {
	p.Device.ActivateGrad(dy, a.product.Matrix(dy.Rows, dy.Cols), a.biases(p), a.f)
	return a.linear.backward(p, dx, dy, x, accumulate)
}

// layerNorm normalises each row.
type layerNorm struct {
	gain, bias int
	eps        float32
	stats      device.Tensor
}

func (m *Model) layerNorm(name string) layerNorm {
	c := m.options.Config
	return layerNorm{
		gain: m.param(name+".weight", constant(1), c.HiddenSize), bias: m.param(name+".bias", constant(0), c.HiddenSize),
		eps: float32(*c.LayerNormEps),
	}
}

func (n *layerNorm) reserve(kept *arena.Arena, rows int) {
	n.stats = kept.Take(device.Float32, 2, rows)
}

func (n *layerNorm) operands(p *Pass, rows int) device.Norm {
	return device.Norm{Gain: p.Weights.Value(n.gain), Bias: p.Weights.Value(n.bias), Stats: n.stats.Part(0, 2*rows).Buffer, Eps: n.eps}
}

func (n *layerNorm) forward(p *Pass, y device.Tensor, x device.Matrix) device.Matrix {
	p.Device.LayerNorm(y.Matrix(x.Rows, x.Cols), x, n.operands(p, x.Rows))
	return y.Matrix(x.Rows, x.Cols)
}

func (n *layerNorm) backward(p *Pass, dx, dy device.Tensor, x device.Matrix) device.Matrix {
	grad := dx.Matrix(x.Rows, x.Cols)
	p.Device.LayerNormGrad(grad, dy.Matrix(x.Rows, x.Cols), x, n.operands(p, x.Rows), p.Weights.Grad(n.gain), p.Weights.Grad(n.bias))
	return grad
}

// scorer is a linear layer whose outputs are logits, and their cross-entropy.
type scorer struct {
	linear
	labels field
	sum    int  // which of the pass's sums receives the losses
	judged bool // whether its hits count as the model's accuracy

	logits, losses, hits device.Tensor
}

// stride pads a row of logits, since tensor cores want rows of a multiple of 8 and vocabularies are not.
func (s *scorer) stride() int { return (s.out + 7) / 8 * 8 }

func (s *scorer) reserve(kept *arena.Arena, kind device.DType, rows int) {
	s.logits = kept.Take(kind, rows, s.stride())
	s.losses = kept.Take(device.Float32, rows)
	s.hits = kept.Take(device.Float32, rows)
}

func (s *scorer) matrix(rows int) device.Matrix {
	return s.logits.Matrix(rows, s.stride()).Columns(0, s.out)
}

// forward scores x's rows. total is the number of such rows in the global batch. It replaces the logits with their gradient.
func (s *scorer) forward(p *Pass, x device.Matrix, total int) {
	d, logits := p.Device, s.matrix(x.Rows)
	losses := s.losses.Part(0, x.Rows).Buffer
	hits := s.hits.Part(0, x.Rows).Buffer
	d.MatMul(logits, x, p.Weights.Value(s.weight).Matrix(s.out, s.in).T(), false)
	d.CrossEntropy(losses, hits, logits, s.biases(p), s.labels.on(p, x.Rows), float32(p.LossScale/float64(max(total, 1))))
	size := device.Float64.Size()
	d.Sum(p.Sums.Slice(s.sum*size, size), losses)
	if s.judged && p.Eval {
		d.Sum(p.Sums.Slice(SumHits*size, size), hits)
	}
}

func (s *scorer) backward(p *Pass, dx device.Tensor, x device.Matrix) device.Matrix {
	return s.linear.backward(p, dx, s.matrix(x.Rows), x, false)
}
