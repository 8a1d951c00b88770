package verdict

import (
	"slices"

	"ringside/spec"
)

// JoinAttempts makes one curve of each series' attempts: the history that led to its last step.
// An attempt replaces the earlier ones' points from its own first step on, and a curve carries its last attempt's number.
// The series must be ordered by name, rank and attempt, with their points in step order.
func JoinAttempts(all []spec.Series) []spec.Series {
	curves := []spec.Series{}
	for _, series := range all {
		if len(series.Points) == 0 {
			continue
		}
		if len(curves) == 0 || !series.SameQuantity(curves[len(curves)-1]) {
			curves = append(curves, spec.Series{Name: series.Name, Rank: series.Rank})
		}
		curve := &curves[len(curves)-1]
		resumedAt := series.Points[0].Step
		kept := slices.DeleteFunc(curve.Points, func(p spec.Point) bool { return p.Step >= resumedAt })
		curve.Points = slices.Concat(kept, series.Points)
		curve.Attempt = series.Attempt
		curve.Probe = series.Probe
		curve.Source = series.Source
		curve.FromRank = series.FromRank
		curve.FromProcess = series.FromProcess
	}
	return curves
}
