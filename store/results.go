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
	for _, name := range run.Spec.CheckedSeries() {
		series, err := r.lastSteps(run, name)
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

// lastSteps reads the last point of each series of a name. The whole run's has all of its last step, which several ranks may have posted.
func (r Reader) lastSteps(run *Run, name string) ([]spec.Series, error) {
	f := MetricFilter{RunID: run.ID, Attempt: run.Attempt, Names: []string{name}, ToStep: math.MaxInt64, Until: math.MaxInt64, MaxPoints: 1}
	list, err := r.Metrics(f)
	if err != nil || len(list) == 0 || list[0].Rank != nil {
		return list, err
	}
	f.Rank = new(WholeRun)
	f.FromStep = list[0].Points[0].Step
	f.MaxPoints = 0
	whole, err := r.Metrics(f)
	return append(whole, list[1:]...), err
}
