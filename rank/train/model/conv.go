package model

import (
	"math"

	"ringside/rank/device"
	"ringside/rank/train/arena"
)

const batchNormEps, batchNormMomentum = 1e-5, 0.1

// image is the size of one image.
type image struct{ height, width, channels int }

func (i image) pixels() int { return i.height * i.width }

// slide is a square window, padded by half its size as all of ResNet's are.
func (i image) slide(size, stride int) device.Window {
	pad := size / 2
	return device.Window{
		Height: i.height, Width: i.width, Channels: i.channels, KernelH: size, KernelW: size, Stride: stride, PadH: pad, PadW: pad,
		OutH: (i.height+2*pad-size)/stride + 1, OutW: (i.width+2*pad-size)/stride + 1,
	}
}

// crop removes the taps that only ever see padding, as long as the remaining ones stay
// adjacent in the weights. On small images, that is most taps of ResNet's last
// layers. It returns the first remaining tap.
func crop(w device.Window) (device.Window, int) {
	used := func(size, pad, kernel, places int) (first, count int) {
		first = max(0, pad-(places-1)*w.Stride)
		return first, min(kernel, size+pad) - first
	}
	top, rows := used(w.Height, w.PadH, w.KernelH, w.OutH)
	tap := top * w.KernelW
	w.KernelH = rows
	w.PadH -= top
	if rows == 1 {
		left, cols := used(w.Width, w.PadW, w.KernelW, w.OutW)
		w.KernelW = cols
		w.PadW -= left
		tap += left
	}
	return w, tap
}

// convNorm is a convolution without bias, and then batch norm.
type convNorm struct {
	out    image
	window device.Window // with Images left at 0
	// The weights are [out.channels, columns], and the window covers those from firstColumn on.
	columns, firstColumn int
	weight, gain, bias   int
	stat                 Stat
	relu                 bool

	product, stats device.Tensor
}

func (m *Model) convNorm(conv, norm string, in image, channels, size, stride int, relu bool) *convNorm {
	window, tap := crop(in.slide(size, stride))
	kaiming := normal(math.Sqrt(2 / float64(channels*size*size)))
	c := &convNorm{
		out: image{window.OutH, window.OutW, channels}, window: window, relu: relu,
		columns: size * size * in.channels, firstColumn: tap * in.channels,
		weight: m.param(conv+".weight", kaiming, channels, in.channels, size, size),
		gain:   m.param(norm+".weight", constant(1), channels),
		bias:   m.param(norm+".bias", constant(0), channels),
		stat:   Stat{Name: norm, First: m.runningCount(), Channels: channels},
	}
	m.Stats = append(m.Stats, c.stat)
	return c
}

// reserve returns how many patch elements forward and backward need for each image.
func (c *convNorm) reserve(kept *arena.Arena, o *Options) int {
	c.product = kept.Take(o.Type, o.Rows, c.out.pixels(), c.out.channels)
	c.stats = kept.Take(device.Float32, 2, c.out.channels)
	return c.out.pixels() * c.window.Patch()
}

// matrix reads t as the batch's output: a row for each pixel.
func (c *convNorm) matrix(p *Pass, t device.Tensor) device.Matrix {
	return t.Matrix(p.Batch.Rows*c.out.pixels(), c.out.channels)
}

func (c *convNorm) taps(weights device.Tensor) device.Matrix {
	return weights.Matrix(c.out.channels, c.columns).Columns(c.firstColumn, c.window.Patch())
}

func (c *convNorm) unfold(p *Pass, room, x device.Tensor) (device.Matrix, device.Window) {
	w := c.window
	w.Images = p.Batch.Rows
	patches := room.Matrix(w.Places(), w.Patch())
	p.Device.Unfold(patches.Tensor, x.Part(0, w.Inputs()), w)
	return patches, w
}

func (c *convNorm) norm(p *Pass) device.BatchNorm {
	n := device.BatchNorm{
		Norm:    device.Norm{Gain: p.Weights.Value(c.gain), Bias: p.Weights.Value(c.bias), Stats: c.stats.Buffer, Eps: batchNormEps},
		Running: p.model.Running.Part(c.stat.First, 2*c.stat.Channels).Buffer,
		Frozen:  p.Eval, ReLU: c.relu,
	}
	if !p.replay {
		n.Momentum = batchNormMomentum
	}
	return n
}

// forward sets y, adding the optional residual before the ReLU.
func (c *convNorm) forward(p *Pass, y, x, residual, room device.Tensor) {
	patches, _ := c.unfold(p, room, x)
	product := c.matrix(p, c.product)
	p.Device.MatMul(product, patches, c.taps(p.Weights.Value(c.weight)).T(), false)
	if residual.Len() > 0 {
		residual = c.matrix(p, residual).Tensor
	}
	p.Device.BatchNorm(c.matrix(p, y), product, residual, c.norm(p))
}

// gradient is the memory that a convolution's backward pass works in.
type gradient struct{ patches, dProduct device.Tensor }

// backward sets the optional dx, or adds to it, and leaves the residual's gradient
// in dy. The patches are nine times the input, so they are made again, not kept.
func (c *convNorm) backward(p *Pass, dx, dy, x, y device.Tensor, room gradient, accumulate bool) {
	d, dProduct := p.Device, c.matrix(p, room.dProduct)
	d.BatchNormGrad(dProduct, c.matrix(p, dy), c.matrix(p, c.product), c.matrix(p, y), c.norm(p), p.Weights.Grad(c.gain), p.Weights.Grad(c.bias))
	patches, w := c.unfold(p, room.patches, x)
	d.MatMul(c.taps(p.Weights.Grad(c.weight)), dProduct.T(), patches, true)
	if dx.Len() > 0 {
		d.MatMul(patches, dProduct, c.taps(p.Weights.Value(c.weight)), false)
		d.Fold(dx.Part(0, w.Inputs()), patches.Tensor, w, accumulate)
	}
}
