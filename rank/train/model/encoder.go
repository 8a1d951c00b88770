package model

import (
	"math"

	"ringside/rank/device"
	"ringside/rank/train/arena"
)

// join ends each half of an encoder layer: norm(drop(inner·Wᵀ + b) + x).
type join struct {
	bert
	linear linear
	drop   dropout
	norm   layerNorm
	sum    device.Tensor
}

func (m *Model) join(b bert, name string, in int) join {
	return join{
		bert: b, linear: m.split(m.bertLinear(name+".dense", in, b.hidden), byInput),
		drop: m.dropout(*m.options.Config.HiddenDropout), norm: m.layerNorm(name + ".LayerNorm"),
	}
}

func (j *join) reserve(outputs, kept *arena.Arena) device.Tensor {
	j.sum = j.states(kept)
	j.norm.reserve(kept, j.tokens)
	return j.states(outputs)
}

func (j *join) forward(p *Pass, y device.Tensor, inner, x device.Matrix) {
	sum := j.linear.multiply(p, j.sum, inner)
	p.sumParts(sum)
	p.Device.Combine(sum, sum, j.linear.biases(p), x.Tensor, j.drop.in(p))
	j.norm.forward(p, y, sum)
}

// backward sets dx to the gradient that reaches x directly, and returns dInner. It overwrites dy.
func (j *join) backward(p *Pass, dx, dInner, dy device.Tensor, inner device.Matrix) device.Matrix {
	dSum := j.norm.backward(p, dx, dy, j.matrix(p, j.sum))
	return j.linear.backward(p, dInner, j.drop.apply(p, dy, dSum), inner, false)
}

// feedForward is an encoder layer's second half.
type feedForward struct {
	bert
	expand activated
	join   join
	dInner device.Tensor
}

func (f *feedForward) reserve(outputs, kept, scratch *arena.Arena) device.Tensor {
	f.expand.reserve(kept, f.kind, f.tokens)
	f.dInner = scratch.Take(f.kind, f.tokens, f.join.linear.in)
	return f.join.reserve(outputs, kept)
}

func (f *feedForward) forward(p *Pass, y, x device.Tensor) {
	f.join.forward(p, y, f.expand.forward(p, f.matrix(p, x)), f.matrix(p, x))
}

func (f *feedForward) backward(p *Pass, dx, dy, x, _ device.Tensor) {
	dInner := f.join.backward(p, dx, f.dInner, dy, f.expand.output(p.Batch.tokens))
	f.expand.backward(p, dx, dInner, f.matrix(p, x), p.carriesResidual())
	p.sumParts(f.matrix(p, dx))
}

// attention is an encoder layer's first half. Only between its projections are rows padded to one length.
type attention struct {
	bert
	headSize    int
	projections [3]linear // query, key and value
	drop        dropout
	join        join

	projected [3]device.Tensor // padded
	weights   device.Tensor    // how much each token attends to each: [rows, heads, length, length]
	context   device.Tensor

	packed, scores device.Tensor // scratch
	padded         [2]device.Tensor
}

func (a *attention) reserve(outputs, kept, scratch *arena.Arena) device.Tensor {
	rows, width := a.keys.count, a.heads*a.headSize
	for i := range a.projected {
		a.projected[i] = kept.Take(a.kind, rows, a.length, width)
	}
	for i := range a.padded {
		a.padded[i] = scratch.Take(a.kind, rows, a.length, width)
	}
	a.weights = kept.Take(a.kind, rows, a.heads, a.length, a.length)
	a.scores = scratch.Take(a.kind, rows, a.heads, a.length, a.length)
	a.context = kept.Take(a.kind, a.tokens, width)
	a.packed = scratch.Take(a.kind, a.tokens, width)
	return a.join.reserve(outputs, kept)
}

// merged reads t as a row for each token, with the rank's heads side by side.
func (a *attention) merged(p *Pass, t device.Tensor) device.Matrix {
	return t.Matrix(p.Batch.tokens, a.heads*a.headSize)
}

// byHead reads t as a [length, headSize] matrix for each head of each row.
func (a *attention) byHead(p *Pass, t device.Tensor) device.Matrix {
	return t.Matrices(p.Batch.Rows*a.heads, p.Batch.length, a.headSize)
}

// square reads t as a [length, length] matrix for each head of each row.
func (a *attention) square(p *Pass, t device.Tensor) device.Matrix {
	return t.Matrices(p.Batch.Rows*a.heads, p.Batch.length, p.Batch.length)
}

func (a *attention) scale() float32 { return float32(1 / math.Sqrt(float64(a.headSize))) }

func (a *attention) operands(p *Pass) (q, k, v, weights device.Matrix) {
	return a.byHead(p, a.projected[0]), a.byHead(p, a.projected[1]), a.byHead(p, a.projected[2]), a.square(p, a.weights)
}

func (a *attention) forward(p *Pass, y, x device.Tensor) {
	d := p.Device
	s := a.sequences(p)
	states := a.matrix(p, x)
	for i, l := range a.projections {
		d.SplitHeads(a.byHead(p, a.projected[i]).Tensor, l.multiply(p, a.packed, states), l.biases(p), s)
	}
	q, k, v, weights := a.operands(p)
	d.MatMul(weights, q, k.T(), false)
	d.Softmax(weights.Tensor, s, a.scale())
	mixed, context := a.byHead(p, a.padded[0]), a.merged(p, a.context)
	d.MatMul(mixed, a.drop.apply(p, a.scores, weights), v, false)
	d.MergeHeads(context, mixed.Tensor, s)
	a.join.forward(p, y, context, states)
}

func (a *attention) backward(p *Pass, dx, dy, x, _ device.Tensor) {
	d, s := p.Device, a.sequences(p)
	q, k, v, weights := a.operands(p)
	dMixed := a.byHead(p, a.padded[0])
	dProjected := a.byHead(p, a.padded[1])
	dScores := a.square(p, a.scores)
	// project takes the gradient of one projection, which is left·right, back through it.
	project := func(i int, left, right device.Matrix, accumulate bool) {
		d.MatMul(dProjected, left, right, false)
		d.MergeHeads(a.merged(p, a.packed), dProjected.Tensor, s)
		a.projections[i].backward(p, dx, a.merged(p, a.packed), a.matrix(p, x), accumulate)
	}
	d.SplitHeads(dMixed.Tensor, a.join.backward(p, dx, a.packed, dy, a.merged(p, a.context)), none, s)
	project(2, a.drop.apply(p, a.scores, weights).T(), dMixed, p.carriesResidual())

	d.MatMul(dScores, dMixed, v.T(), false)
	a.drop.apply(p, a.scores, dScores)
	rows := weights.Batch * weights.Rows
	d.SoftmaxGrad(dScores.Matrix(rows, s.Length), weights.Matrix(rows, s.Length), a.scale())
	project(0, dScores, k, true)
	project(1, dScores.T(), q, true)
	p.sumParts(a.matrix(p, dx))
}
