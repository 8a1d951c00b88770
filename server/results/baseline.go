package results

import (
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// Baseline gives the rows of the current attempt's sweeps, as of the cursor until, their usual bandwidth in earlier runs.
func Baseline(r store.Reader, run *store.Run, until int64) (spec.Baseline, error) {
	sweeps, err := r.Sweeps(run.ID, until)
	if err != nil {
		return spec.Baseline{}, fmt.Errorf("read sweeps: %w", err)
	}
	baseline := spec.Baseline{Rows: []spec.Usual{}}
	for _, sweep := range sweeps {
		if sweep.Attempt != run.Attempt {
			continue
		}
		earlier, err := r.EarlierSweeps(verdict.Shape(sweep, &run.Spec), run.ID, verdict.BaselineRuns)
		if err != nil {
			return spec.Baseline{}, fmt.Errorf("read earlier runs' sweeps: %w", err)
		}
		baseline.Rows = append(baseline.Rows, verdict.Usual(sweep, earlier)...)
	}
	return baseline, nil
}
