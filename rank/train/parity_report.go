package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

// bounds returns error bounds that lie between the worst errors of a correct fp16 engine and the
// smallest errors of one that drops one of four ranks' gradients. Float32 sums differ only in
// their order. At bf16 the two kinds of error overlap, so there is no bound.
func bounds(t *spec.Train) (gradient, update float64) {
	gradient = 0.02
	update = 0.3
	if t.Model == spec.ModelResNet {
		gradient = 0.25
		update = 0.7
	}
	switch t.Precision {
	case spec.PrecisionFP32:
		return 1e-4, update
	case spec.PrecisionBF16:
		return 0, 0
	}
	return gradient, update
}

func (p *parity) checks(update *distance) []spec.Check {
	e := p.given
	finite := spec.Check{
		Name: "finite gradients", Passed: p.gradient != nil,
		Detail: fmt.Sprintf("in %d of %s", e.step-e.skipped, spec.Count(e.step, "step")),
	}
	if p.gradient == nil {
		finite.Detail += ", so there is nothing to compare; lower train.loss_scale.initial, or raise train.steps"
		return []spec.Check{finite}
	}
	judge := func(name, when string, d *distance, bound float64) spec.Check {
		if bound == 0 {
			return spec.Check{Name: name, Passed: true, Detail: fmt.Sprintf("%.3g %s; not judged at bf16", d.relative(), when)}
		}
		return spec.Check{Name: name, Passed: d.relative() < bound, Detail: fmt.Sprintf("%.3g %s; the bound is %g", d.relative(), when, bound)}
	}
	gradientBound, updateBound := bounds(e.spec)
	return []spec.Check{
		finite,
		judge("gradient error", fmt.Sprintf("at step %d", p.gradientStep), &p.gradient.distance, gradientBound),
		judge("update error", "after "+spec.Count(e.step, "step"), update, updateBound),
		{
			Name: "ColossalAI's check", Passed: update.outside == 0,
			Detail: fmt.Sprintf("%.0f of %.0f weights are further from the reference than %g + %g·|w|; the largest difference is %.3g",
				update.outside, update.elements, closeAbsolute, closeRelative, update.largest),
		},
	}
}

func (p *parity) emit(check spec.Check) error {
	if p.given.Job.Rank != 0 {
		return nil
	}
	outcome := "passed"
	if !check.Passed {
		outcome = "FAILED"
	}
	fmt.Fprintf(p.given.Log, "%s  %s: %s\n", outcome, check.Name, check.Detail)
	return p.given.Emit(wire.Event{Check: &check})
}

// tensorError is one entry of the artifact parity.json.
type tensorError struct {
	Name              string     `json:"name"`
	GradientError     spec.Float `json:"gradient_error"`
	UpdateError       spec.Float `json:"update_error"`
	LargestDifference spec.Float `json:"largest_difference"`
}

// saveErrors lists the tensors with the worst gradient first.
func (p *parity) saveErrors(update *comparison) error {
	if p.given.Job.Rank != 0 || p.gradient == nil {
		return nil
	}
	var errs []tensorError
	for name, d := range update.tensors {
		gradient := p.gradient.tensors[name]
		errs = append(errs, tensorError{name, spec.Float(gradient.relative()), spec.Float(d.relative()), spec.Float(d.largest)})
	}
	slices.SortFunc(errs, func(a, b tensorError) int { // negated, so that a NaN comes first
		return cmp.Or(cmp.Compare(-a.GradientError, -b.GradientError), cmp.Compare(a.Name, b.Name))
	})
	text, err := json.MarshalIndent(errs, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.given.Job.Artifacts, "parity.json"), text, 0o644)
}
