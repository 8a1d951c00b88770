package oracle

import (
	"math"
	"strings"
	"testing"

	"ringside/spec"
)

// ownRun is the run that PyTorch had, with one series scaled at its last step.
func ownRun(t *testing.T, o *Oracle, model, scaled string, factor float64) Run {
	series := map[string][]float64{spec.SeriesLoss: o.expected.Loss, spec.SeriesGradNorm: o.expected.GradNorm, spec.SeriesLR: o.expected.LR}
	return Run{Model: o.read(t, model), Series: func(name string) (points []spec.Point) {
		for i, value := range series[name] {
			points = append(points, spec.Point{Step: int64(i + 1), Value: spec.Float(value)})
		}
		if name == scaled {
			points[len(points)-1].Value *= spec.Float(factor)
		}
		return points
	}}
}

func TestOnlyARunWithinTheBoundsMatches(t *testing.T) {
	for _, name := range Names() {
		o := Load(t, name)
		if err := o.Compare(ownRun(t, o, "final.safetensors", spec.SeriesLoss, 1.00009)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if err := o.compareGradient(o.Grads); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for want, err := range map[string]error{
			"loss is":                o.Compare(ownRun(t, o, "final.safetensors", spec.SeriesLoss, 1.00011)),
			"grad_norm is NaN":       o.Compare(ownRun(t, o, "final.safetensors", spec.SeriesGradNorm, math.NaN())),
			"the update error is 1,": o.Compare(ownRun(t, o, "init.safetensors", "", 0)),
			"elements, want":         o.Compare(ownRun(t, o, "data.safetensors", "", 0)),
			"gradient error is 1,":   o.CompareProbe(o.read(t, "init.safetensors")),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		}
	}
}
