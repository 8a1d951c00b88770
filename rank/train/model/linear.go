package model

import (
	"math"
	"math/rand/v2"

	"ringside/rank/device"
)

// params collects a model's tensors as its layers are declared.
type params []Param

func (p *params) add(param Param) int {
	*p = append(*p, param)
	return len(*p) - 1
}

// Params implements part of [Model].
func (p *params) Params() []Param { return *p }

// linear is y = x·Wᵀ + b, with W of shape [out, in].
type linear struct {
	in, out      int
	weight, bias int
}

// linear declares a layer that starts as PyTorch's does: uniform within ±1/√in.
func (p *params) linear(name string, in, out int) linear {
	bound := float32(1 / math.Sqrt(float64(in)))
	draw := func(random *rand.Rand) float32 { return (2*random.Float32() - 1) * bound }
	return linear{
		in: in, out: out,
		weight: p.add(Param{Name: name + ".weight", Shape: []int{out, in}, Draw: draw}),
		bias:   p.add(Param{Name: name + ".bias", Shape: []int{out}, Draw: draw}),
	}
}

func (l linear) matrix(b device.Buffer) device.Matrix { return device.Floats(b).Matrix(l.out, l.in) }

// forward sets y [rows, out] from x [rows, in].
func (l linear) forward(d device.Kernels, w Weights, y, x device.Matrix) {
	d.MatMul(y, x, l.matrix(w.Value(l.weight)).T(), false)
	if l.out != mlpClasses { // the loss adds the last one
		d.Combine(y, y, device.Floats(w.Value(l.bias)), device.Tensor{}, device.Dropout{})
	}
}

// paramGrads adds to the layer's gradients, so a layer may be applied more than once.
func (l linear) paramGrads(d device.Kernels, w Weights, dy, x device.Matrix) {
	d.MatMul(l.matrix(w.Grad(l.weight)), dy.T(), x, true)
	d.AddRows(device.Floats(w.Grad(l.bias)), dy)
}

// inputGrad sets dx [rows, in] from dy [rows, out].
func (l linear) inputGrad(d device.Kernels, w Weights, dx, dy device.Matrix) {
	d.MatMul(dx, dy, l.matrix(w.Value(l.weight)), false)
}
