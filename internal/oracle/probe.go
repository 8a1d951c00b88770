package oracle

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// A run keeps no gradient, so the probe has it written into the weights: with an
// eps that dwarfs any gradient, Adam's first step is -lr/eps times it. The gain
// lifts that step clear of the weights' own rounding.
const (
	probeEps  = 1 << 30
	probeGain = 1 << 10
)

// ProbeFile writes the spec of a one-step run whose model is for [Oracle.CompareProbe], and returns its path.
func (o *Oracle) ProbeFile(t testing.TB) string {
	t.Helper()
	var run map[string]any
	if err := json.Unmarshal(o.read(t, "spec.json"), &run); err != nil {
		t.Fatal(err)
	}
	train := run["train"].(map[string]any)
	delete(train, "schedule")
	delete(train, "max_grad_norm")
	train["steps"] = 1
	train["optimizer"] = map[string]any{"name": "adam", "eps": probeEps, "lr": probeEps * probeGain}
	train["init"] = filepath.Join(o.Dir, "init.safetensors")
	train["data"].(map[string]any)["path"] = filepath.Join(o.Dir, "data.safetensors")

	path := filepath.Join(t.TempDir(), "probe.json")
	text, err := json.Marshal(run)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, text, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// CompareProbe judges the gradient of step 1, given the probe's model.safetensors.
func (o *Oracle) CompareProbe(model []byte) error {
	weights, err := ReadTensors(model)
	if err != nil {
		return err
	}
	gradient, err := o.Init.minus(weights, 1.0/probeGain)
	if err != nil {
		return err
	}
	return o.compareGradient(gradient)
}
