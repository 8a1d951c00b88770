package train

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"ringside/spec"
)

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
