package model

import (
	"math/rand/v2"

	"ringside/rank/device"
	"ringside/rank/train/data"
)

const mlpFeatures, mlpClasses = 5, 2

// The columns of a classifier's batch.
const (
	columnInputs = iota
	columnLabels
)

// repeatedMLP is three linear layers with no activation, the first two applied
// twice. The reuse is its purpose: it breaks an engine that takes a layer's
// gradient for complete too early.
type repeatedMLP struct {
	params
	layers []linear // in the order of application

	device       device.Device
	outputs      []device.Matrix // of each layer
	grads        []device.Matrix // of the loss, by each output
	losses, hits device.Buffer   // of each row
}

func newRepeatedMLP() *repeatedMLP {
	m := &repeatedMLP{}
	fc1 := m.linear("fc1", mlpFeatures, mlpFeatures)
	fc2 := m.linear("fc2", mlpFeatures, mlpFeatures)
	m.layers = []linear{fc1, fc2, fc1, fc2, m.linear("fc3", mlpFeatures, mlpClasses)}
	return m
}

func (*repeatedMLP) Columns() []data.Column {
	return []data.Column{
		columnInputs: {Name: "inputs", Shape: []int{mlpFeatures}},
		columnLabels: {Name: "labels", Limit: mlpClasses},
	}
}

// Sample draws from two overlapping clouds, one for each class. A plane
// separates them as well as anything can, so this linear model is able to.
func (*repeatedMLP) Sample(dst data.Row, random *rand.Rand) {
	label := random.IntN(mlpClasses)
	dst.Ints(columnLabels)[0] = int32(label)
	inputs := dst.Floats(columnInputs)
	for i := range inputs {
		centre := float64((i+label)%2*2 - 1)
		inputs[i] = float32(centre + random.NormFloat64())
	}
}

func (m *repeatedMLP) Prepare(d device.Device, rows int) (err error) {
	m.device = d
	alloc := func(cols int) device.Matrix {
		var b device.Buffer
		if err == nil {
			b, err = d.Alloc(rows * cols * device.Float32.Size())
		}
		return device.Matrix{Tensor: device.Floats(b), Batch: 1, Rows: rows, Cols: cols, Stride: cols}
	}
	for _, layer := range m.layers {
		m.outputs = append(m.outputs, alloc(layer.out))
		m.grads = append(m.grads, alloc(layer.out))
	}
	m.losses, m.hits = alloc(1).Buffer, alloc(1).Buffer
	return err
}

func (m *repeatedMLP) Backprop(pass Pass) {
	d, last := m.device, len(m.layers)-1
	input := func(layer int) device.Matrix {
		if layer == 0 {
			return device.Floats(pass.Batch[columnInputs]).Matrix(m.outputs[0].Rows, mlpFeatures)
		}
		return m.outputs[layer-1]
	}
	for i, layer := range m.layers {
		layer.forward(d, pass.Weights, m.outputs[i], input(i))
	}
	d.Copy(m.grads[last].Buffer, m.outputs[last].Buffer)
	d.CrossEntropy(m.losses, m.hits, m.grads[last], device.Floats(pass.Weights.Value(m.layers[last].bias)), pass.Batch[columnLabels], 1/float32(pass.GlobalRows))
	d.Convert(device.Floats(m.losses), device.Floats(m.losses), 1/float32(pass.GlobalRows), false)
	d.Sum(pass.Loss, m.losses)
	for i := last; i >= 0; i-- {
		m.layers[i].paramGrads(d, pass.Weights, m.grads[i], input(i))
		if i > 0 {
			m.layers[i].inputGrad(d, pass.Weights, m.grads[i-1], m.grads[i])
		}
	}
}
