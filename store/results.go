package store

import (
	"math"
	"slices"

	"ringside/spec"
	"ringside/verdict"
)

// AddSweeps adds whole sweeps to a run's current attempt.
func (tx *Tx) AddSweeps(run *Run, sweeps []spec.Sweep) error {
	for _, sweep := range sweeps {
		if err := tx.SaveSweep(run.ID, run.Attempt, sweep, verdict.Shape(sweep, &run.Spec)); err != nil {
			return err
		}
		for _, row := range sweep.Rows {
			if err := tx.AppendSweepRow(run.ID, run.Attempt, row); err != nil {
				return err
			}
		}
	}
	return nil
}

// CurrentSweeps reads the sweeps of a run's current attempt.
func (r Reader) CurrentSweeps(run *Run) ([]spec.Sweep, error) {
	sweeps, err := r.Sweeps(run.ID, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(sweeps, func(s spec.Sweep) bool { return s.Attempt != run.Attempt }), nil
}

// LoadResults adds to results the sweeps, series and baselines that a run's expectations are checked against.
func (r Reader) LoadResults(run *Run, results *verdict.Results) error {
	sweeps, err := r.CurrentSweeps(run)
	if err != nil {
		return err
	}
	results.Sweeps = sweeps
	for _, expectation := range run.Spec.Expect {
		if expectation.Metric == nil {
			continue
		}
		series, err := r.Metrics(MetricFilter{
			RunID: run.ID, Attempt: run.Attempt, Names: []string{expectation.Metric.Name},
			ToStep: math.MaxInt64, Until: math.MaxInt64, MaxPoints: 2,
		})
		if err != nil {
			return err
		}
		results.Series = append(results.Series, series...)
	}
	if !slices.ContainsFunc(run.Spec.Expect, func(e spec.Expectation) bool { return e.Baseline != nil }) {
		return nil
	}
	results.Earlier = map[int][]spec.Sweep{}
	for _, sweep := range sweeps {
		earlier, err := r.EarlierSweeps(verdict.Shape(sweep, &run.Spec), run.ID, verdict.BaselineRuns)
		if err != nil {
			return err
		}
		results.Earlier[sweep.Index] = earlier
	}
	return nil
}
