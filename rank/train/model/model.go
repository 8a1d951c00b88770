// Package model holds the built-in models, each written once over [device.Device].
// A model owns its activations. Where its weights and gradients live is the
// engine's business.
package model

import (
	"fmt"
	"math/rand/v2"

	"ringside/rank/device"
	"ringside/rank/train/data"
	"ringside/spec"
)

// Model is a network and its loss.
type Model interface {
	// Params lists the tensors that are trained.
	Params() []Param
	// Columns lists the tensors of a batch.
	Columns() []data.Column
	// Sample draws one row of built-in data, which the model can learn.
	Sample(dst data.Row, random *rand.Rand)
	// Prepare allocates what Backprop needs for batches of the given number of rows.
	Prepare(d device.Device, rows int) error
	// Backprop queues the forward and backward passes over a batch. It adds the
	// batch's share of the global loss to pass.Loss, and that share's gradient to pass.Weights.
	Backprop(pass Pass)
}

// Pass is one rank's part of a step. Summed over the ranks, losses and
// gradients are those of the global batch.
type Pass struct {
	Weights    Weights
	Batch      []device.Buffer // as [Model.Columns] describes
	GlobalRows int
	Loss       device.Buffer // one float64
}

// Weights gives a model its tensors, by their index in [Model.Params]. A model
// asks at each use, and keeps no buffer from one layer to the next.
type Weights interface {
	Value(param int) device.Buffer
	Grad(param int) device.Buffer
}

// Param describes one trained tensor. Its name and shape are PyTorch's.
type Param struct {
	Name  string
	Shape []int
	// Draw gives one element's starting value.
	Draw func(random *rand.Rand) float32
}

// Len is the number of elements.
func (p Param) Len() int { return data.Column{Shape: p.Shape}.Width() }

// New returns the model that a spec asks for.
func New(t *spec.Train) (Model, error) {
	if t.Model == "repeated_mlp" {
		return newRepeatedMLP(), nil
	}
	return nil, &spec.Cause{
		Code:     spec.CauseBadInput,
		Evidence: fmt.Sprintf("this node's rank program has no model %q", t.Model),
		Advice:   "Install the server's version of Ringside on the node.",
	}
}
