package model

import (
	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/rank/train/data"
)

const mlpFeatures, mlpClasses = 5, 2

// The columns of a model that classifies floats.
const (
	columnInputs = iota
	columnLabels
)

func classifierColumns(classes int, shape ...int) []data.Column {
	return []data.Column{
		columnInputs: {Name: "inputs", Shape: shape},
		columnLabels: {Name: "labels", Limit: classes, LimitName: "number of classes"},
	}
}

// floatTask packs rows of floats and their labels. Images go from PyTorch's
// [channels, pixels] to our [pixels, channels].
type floatTask struct {
	inputs, labels   field
	pixels, channels int
}

func (m *Model) floatTask(pixels, channels int) *floatTask {
	t := &floatTask{m.field(m.options.Rows * pixels * channels), m.field(m.options.Rows), pixels, channels}
	m.task = t
	return t
}

func (t *floatTask) pack(b *Batch, rows []data.Row) {
	for r, row := range rows {
		t.labels.ints(b)[r] = row.Ints(columnLabels)[0]
		in := row.Floats(columnInputs)
		out := t.inputs.floats(b)[r*t.pixels*t.channels:]
		for c := range t.channels {
			for i, value := range in[c*t.pixels:][:t.pixels] {
				out[i*t.channels+c] = value
			}
		}
	}
}

// load returns the batch's inputs in the model's type, which it puts in spare unless that is float32.
func (t *floatTask) load(p *Pass, spare device.Tensor) device.Tensor {
	inputs := device.Floats(t.inputs.on(p, p.Batch.Rows*t.pixels*t.channels))
	if spare.Type == device.Float32 {
		return inputs
	}
	spare = spare.Part(0, inputs.Count())
	p.Device.Convert(spare, inputs, 1, false)
	return spare
}

// buildMLP makes three linear layers with no activation, the first two applied
// twice. The reuse is deliberate: it breaks an engine that treats a layer's
// gradient as complete too early.
func buildMLP(m *Model) {
	task := m.floatTask(1, mlpFeatures)
	layer1 := m.layer()
	fc1 := m.torchLinear("fc1", mlpFeatures, mlpFeatures)
	layer2 := m.layer()
	fc2 := m.torchLinear("fc2", mlpFeatures, mlpFeatures)
	layer3 := m.layer()
	fc3 := m.torchLinear("fc3", mlpFeatures, mlpClasses)
	m.addStage(&dense{options: &m.options, linear: fc1, source: task}, layer1)
	m.addStage(&dense{options: &m.options, linear: fc2}, layer2)
	m.addStage(&dense{options: &m.options, linear: fc1}, layer1)
	m.addStage(&dense{options: &m.options, linear: fc2}, layer2)
	m.addStage(&classifier{options: &m.options, scorer: scorer{linear: fc3, labels: task.labels, judged: true}}, layer3)
}

// dense is a stage of one linear layer.
type dense struct {
	options *Options
	linear  linear
	source  *floatTask // if the stage is the first
	spare   device.Tensor
}

func (s *dense) reserve(outputs, _, scratch *arena.Arena) device.Tensor {
	s.spare = scratch.Take(s.options.Type, s.options.Rows, s.linear.in)
	return outputs.Take(s.options.Type, s.options.Rows, s.linear.out)
}

func (s *dense) input(p *Pass, x device.Tensor) device.Matrix {
	if s.source != nil {
		x = s.source.load(p, s.spare)
	}
	return x.Matrix(p.Batch.Rows, s.linear.in)
}

func (s *dense) forward(p *Pass, y, x device.Tensor) {
	product := s.linear.multiply(p, y, s.input(p, x))
	p.Device.Combine(product, product, s.linear.biases(p), none, device.Dropout{})
}

func (s *dense) backward(p *Pass, dx, dy, x, _ device.Tensor) {
	s.linear.backward(p, dx, dy.Matrix(p.Batch.Rows, s.linear.out), s.input(p, x), false)
}

// classifier is a last stage of one linear layer.
type classifier struct {
	options *Options
	scorer  scorer
}

func (s *classifier) reserve(_, kept, _ *arena.Arena) device.Tensor {
	s.scorer.reserve(kept, s.options.Type, s.options.Rows)
	return none
}

func (s *classifier) forward(p *Pass, _, x device.Tensor) {
	s.scorer.forward(p, x.Matrix(p.Batch.Rows, s.scorer.in), p.Batch.Global.Rows)
}

func (s *classifier) backward(p *Pass, dx, _, x, _ device.Tensor) {
	s.scorer.backward(p, dx, x.Matrix(p.Batch.Rows, s.scorer.in))
}
