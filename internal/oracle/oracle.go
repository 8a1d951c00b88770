// Package oracle compares a training run with PyTorch's float64 answers, for
// tests. They are in the folder oracle of the reference data.
package oracle

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
)

// The oracles.
const (
	MLP        = "mlp-adam"
	Classifier = "bert-classifier-adam"
	BERT       = "bert-lamb"
	ResNet     = "resnet18-sgd" // its answers hold only for its own two ranks
)

// What a float32 run must stay within. All are relative.
const (
	lossBound     = 1e-4
	gradNormBound = 1e-3
	lrBound       = 1e-6
	gradientBound = 1e-4
	updateBound   = 2e-3
)

// Oracle is one run, and PyTorch's answers for it.
type Oracle struct {
	// Dir holds the run's inputs, and SpecFile is the run as ringside submit takes it.
	Dir, SpecFile      string
	Init, Grads, Final Tensors

	expected struct {
		Loss     []float64 `json:"loss"`
		GradNorm []float64 `json:"grad_norm"`
		LR       []float64 `json:"lr"`
	}
	name        string
	globalBatch int
}

// Load reads an oracle.
func Load(t testing.TB, name string) *Oracle {
	t.Helper()
	dir, err := filepath.Abs(testenv.NeedData(t, "oracle", name))
	if err != nil {
		t.Fatal(err)
	}
	o := &Oracle{name: name, Dir: dir, SpecFile: filepath.Join(dir, "spec.json")}
	for file, into := range map[string]*Tensors{"init": &o.Init, "grads": &o.Grads, "final": &o.Final} {
		*into, err = ReadTensors(o.read(t, file+".safetensors"))
		if err != nil {
			t.Fatal(err)
		}
	}
	var run struct {
		Nodes        int `json:"nodes"`
		RanksPerNode int `json:"ranks_per_node"`
		Train        struct {
			BatchSize int `json:"batch_size"`
		} `json:"train"`
	}
	if err := errors.Join(json.Unmarshal(o.read(t, "expected.json"), &o.expected), json.Unmarshal(o.read(t, "spec.json"), &run)); err != nil {
		t.Fatal(err)
	}
	o.globalBatch = run.Nodes * run.RanksPerNode * run.Train.BatchSize
	return o
}

func (o *Oracle) read(t testing.TB, file string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(o.Dir, file))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// Split gives the settings, as KEY=VALUE, that deal the same global batch out to other ranks.
func (o *Oracle) Split(nodes, ranksPerNode int) []string {
	return []string{
		fmt.Sprint("nodes=", nodes), fmt.Sprint("ranks_per_node=", ranksPerNode),
		fmt.Sprint("train.batch_size=", o.globalBatch/(nodes*ranksPerNode)),
	}
}

// Run is what a run of the oracle's spec left.
type Run struct {
	// Series gives the points of one of the whole run's series.
	Series func(name string) []spec.Point
	// Model is the content of model.safetensors.
	Model []byte
}

// Compare says in which ways a run is outside the bounds, or returns nil.
func (o *Oracle) Compare(run Run) error {
	update, err := o.UpdateError(run.Model)
	return errors.Join(
		compareSeries(run, spec.SeriesLoss, o.expected.Loss, lossBound),
		compareSeries(run, spec.SeriesGradNorm, o.expected.GradNorm, gradNormBound),
		compareSeries(run, spec.SeriesLR, o.expected.LR, lrBound),
		within("update", update, updateBound, err),
	)
}

// UpdateError is ‖w - w_ref‖ / ‖w_ref - w_init‖, which is 1 for a run that never trained.
func (o *Oracle) UpdateError(model []byte) (float64, error) {
	weights, err := ReadTensors(model)
	if err != nil {
		return 0, err
	}
	moved, err := o.Init.minus(weights, 1)
	if err != nil {
		return 0, err
	}
	want, err := o.Init.minus(o.Final, 1)
	if err != nil {
		return 0, err
	}
	return want.relativeError(moved)
}

// compareGradient judges the reduced gradient of step 1, before clipping.
func (o *Oracle) compareGradient(gradient Tensors) error {
	e, err := o.Grads.relativeError(gradient)
	return within("gradient", e, gradientBound, err)
}

func within(what string, e, bound float64, err error) error {
	if err != nil {
		return err
	}
	if !(e < bound) { // NaN is outside too
		return fmt.Errorf("the %s error is %.3g, and the bound %g", what, e, bound)
	}
	return nil
}

func compareSeries(run Run, name string, want []float64, bound float64) error {
	got := run.Series(name)
	if len(got) != len(want) {
		return fmt.Errorf("%s has %d points, want %d", name, len(got), len(want))
	}
	for i, p := range got {
		if p.Step != int64(i+1) || !(math.Abs(float64(p.Value)-want[i]) <= bound*math.Abs(want[i])) {
			return fmt.Errorf("%s is %v at step %d, want %v at step %d to within %g", name, p.Value, p.Step, want[i], i+1, bound)
		}
	}
	return nil
}
