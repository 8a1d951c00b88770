// Package model holds the built-in models, each written once over [device.Device].
// A model is a chain of stages, and owns their activations. Where its weights
// and gradients live, and when, is the engine's business.
package model

import (
	"fmt"

	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/rank/train/data"
	"ringside/spec"
)

// Options says which model to build, and for what.
type Options struct {
	Name   string
	Config spec.ModelConfig
	// Columns is what [Columns] gave, with the sizes that the data has.
	Columns []data.Column
	Rows    int // the most in one pass
	Type    device.DType
	// Recompute keeps only each stage's output through the forward pass.
	Recompute bool
	NoDropout bool
	// Parts is how many ranks share each of a BERT's encoder layers, and Part which of them this is. Below 2, none is split.
	Part, Parts int
}

// Model is a network and its loss.
type Model struct {
	// Params lists the tensors that are trained, layer by layer.
	Params []Param
	// Uses lists, for each stage, the layers whose tensors it reads.
	Uses [][]int
	// Stats names the parts of Running, which is batch norm's float32 statistics.
	Stats   []Stat
	Running device.Tensor

	options Options
	task    task
	stages  []stage
	layers  int // declared so far
	sites   int // places with dropout, so far
	words   int // in a packed batch

	input   device.Tensor    // the packed batch
	outputs []device.Tensor  // of each stage
	flow    [2]device.Tensor // the gradients of neighbouring outputs
}

// stage is a run of layers, from one activation to the next.
type stage interface {
	// reserve takes the stage's memory for the largest batch, and returns its
	// output's. What is taken from kept lasts from forward to backward.
	reserve(outputs, kept, scratch *arena.Arena) device.Tensor
	// forward sets y from x. Both are flat, and may be longer than this batch needs.
	forward(p *Pass, y, x device.Tensor)
	// backward sets dx and adds to the weights' gradients. It may overwrite dy.
	backward(p *Pass, dx, dy, x, y device.Tensor)
}

// task is the host's side of a model.
type task interface {
	// pack fills a batch's words and sizes from its rows.
	pack(b *Batch, rows []data.Row)
}

// Columns lists the tensors of a model's rows. Sizes that the data decides are left open.
func Columns(name string, c spec.ModelConfig) []data.Column {
	switch name {
	case spec.ModelMLP:
		return classifierColumns(mlpClasses, mlpFeatures)
	case spec.ModelResNet:
		return classifierColumns(c.NumClasses, imageChannels, data.OpenHeight, data.OpenWidth)
	default:
		return textColumns(name, c)
	}
}

// New builds a model, which has no memory until [Model.Reserve].
func New(o Options) (*Model, error) {
	m := &Model{options: o}
	switch o.Name {
	case spec.ModelMLP:
		buildMLP(m)
	case spec.ModelResNet:
		return m, buildResNet(m)
	case spec.ModelBERT, spec.ModelClassifier:
		buildBERT(m)
	default:
		return nil, &spec.Cause{
			Code:     spec.CauseBadInput,
			Evidence: fmt.Sprintf("this node's rank program has no model %q", o.Name),
			Advice:   "Install the server's version of Ringside on the node.",
		}
	}
	return m, nil
}

func (m *Model) addStage(s stage, layers ...int) {
	m.stages = append(m.stages, s)
	m.Uses = append(m.Uses, layers)
}

// Reserve takes the memory for activations from a. It may be called again, with another arena.
func (m *Model) Reserve(a *arena.Arena) {
	kept, scratch := new(arena.Arena), new(arena.Arena)
	m.reserveStages(new(arena.Arena), kept, scratch)
	largest := 0
	for _, output := range m.outputs {
		largest = max(largest, output.Count())
	}
	m.flow = [2]device.Tensor{a.Take(m.options.Type, largest), a.Take(m.options.Type, largest)}
	m.input = a.Take(device.Int32, m.words)
	m.Running = a.Take(device.Float32, m.runningCount())
	m.reserveStages(a, a.Inner(kept.Peak), a.Inner(scratch.Peak))
}

func (m *Model) reserveStages(outputs, kept, scratch *arena.Arena) {
	m.outputs = m.outputs[:0]
	for _, s := range m.stages {
		m.outputs = append(m.outputs, s.reserve(outputs, kept, scratch))
		scratch.Rewind()
		if m.options.Recompute {
			kept.Rewind()
		}
	}
}

// Pass is one batch's forward and backward pass. Summed over all batches of a step,
// on all ranks, gradients are LossScale times those of the global batch's loss.
type Pass struct {
	Device  device.Device
	Weights Weights
	Group   Group // needed only if layers are split
	Batch   *Batch
	// Sums has [SumCount] float64, which the pass adds to.
	Sums      device.Buffer
	LossScale float64
	// Eval turns dropout off and freezes batch norm.
	Eval bool
	// Key decides what dropout drops.
	Key uint64

	model  *Model
	replay bool // the stage has been through this batch before
}

// What a pass adds to its Sums.
const (
	SumRowLoss   = iota // cross-entropy of each row's label
	SumTokenLoss        // cross-entropy of each masked token
	SumHits             // correct predictions: of masked tokens if the model has them, else of labels
	SumCount
)

// Weights gives a stage the tensors of its layers, by their index in [Model.Params].
type Weights interface {
	Value(param int) device.Tensor
	Grad(param int) device.Tensor
}

// Forward queues one stage. The first takes the batch to the device.
func (m *Model) Forward(p *Pass, stage int) {
	if p.Batch.Rows == 0 {
		return
	}
	if stage == 0 {
		p.Device.Upload(m.input.Buffer, device.BytesOf(p.Batch.words))
	}
	p.model = m
	p.replay = false
	m.stages[stage].forward(p, m.outputs[stage], m.inputOf(stage))
}

// Backward queues one stage's gradients, after those of all later stages.
func (m *Model) Backward(p *Pass, stage int) {
	s := m.stages[stage]
	x := m.inputOf(stage)
	y := m.outputs[stage]
	if m.options.Recompute && stage < len(m.stages)-1 {
		p.replay = true
		s.forward(p, y, x)
	}
	s.backward(p, m.flow[stage%2], m.flow[(stage+1)%2], x, y)
}

func (m *Model) inputOf(stage int) device.Tensor {
	if stage == 0 {
		return device.Tensor{}
	}
	return m.outputs[stage-1]
}
