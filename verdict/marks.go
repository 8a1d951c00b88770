package verdict

import (
	"cmp"
	"maps"
	"slices"

	"ringside/spec"
)

// Marks finds, in the series of a whole run, the steps that were not finite and those whose update was skipped.
// A gradient that overflowed under loss scaling and was skipped is routine, and is marked only as skipped.
// A loss that is not finite never is. The marks are ordered by series and step, with one at most for each.
func Marks(all []spec.Series) []spec.Mark {
	type place struct {
		series string
		step   int64
	}
	found := map[place]spec.Mark{}
	attempts := pointsByAttempt(all)
	for _, number := range slices.Sorted(maps.Keys(attempts)) {
		attempt := attempts[number]
		for _, mark := range slices.Concat(attempt.skippedMarks(), attempt.nonfiniteMarks()) {
			at := place{mark.Series, mark.Step}
			if mark.Kind == spec.MarkNonfinite || found[at].Kind != spec.MarkNonfinite {
				found[at] = mark
			}
		}
	}
	marks := slices.AppendSeq([]spec.Mark{}, maps.Values(found))
	slices.SortFunc(marks, func(a, b spec.Mark) int {
		return cmp.Or(cmp.Compare(a.Series, b.Series), cmp.Compare(a.Step, b.Step))
	})
	return marks
}

// attemptPoints has the points of one attempt, by series and in step order.
type attemptPoints map[string][]spec.Point

func pointsByAttempt(all []spec.Series) map[int]attemptPoints {
	attempts := map[int]attemptPoints{}
	for _, series := range all {
		if attempts[series.Attempt] == nil {
			attempts[series.Attempt] = attemptPoints{}
		}
		attempts[series.Attempt][series.Name] = series.Points
	}
	return attempts
}

// skippedMarks marks each skipped update on the series that it bears on.
func (a attemptPoints) skippedMarks() []spec.Mark {
	var marks []spec.Mark
	for _, p := range a[spec.SeriesSkippedSteps] {
		if !a.skipped(p.Step) {
			continue
		}
		for _, name := range []string{spec.SeriesLoss, spec.SeriesGradNorm, spec.SeriesLossScale} {
			marks = append(marks, spec.Mark{Series: name, Step: p.Step, Kind: spec.MarkSkipped})
		}
	}
	return marks
}

// skipped reports whether the count of skipped updates rose at a step or, where it is thinned, across it.
func (a attemptPoints) skipped(step int64) bool {
	counts := a[spec.SeriesSkippedSteps]
	i, _ := slices.BinarySearchFunc(counts, step, func(p spec.Point, step int64) int { return cmp.Compare(p.Step, step) })
	switch i {
	case len(counts):
		return false
	case 0:
		// An attempt that resumes from a checkpoint inherits its first count.
		return counts[0].Step <= 1 && counts[0].Value > 0
	}
	return counts[i].Value > counts[i-1].Value
}

func (a attemptPoints) nonfiniteMarks() []spec.Mark {
	marks := a.gradientMarks()
	for name, points := range a {
		if name == spec.SeriesGradNorm || name == spec.SeriesNonfiniteGrads {
			continue
		}
		for _, p := range points {
			if !p.Value.IsFinite() {
				marks = append(marks, spec.Mark{Series: name, Step: p.Step, Kind: spec.MarkNonfinite, Value: new(p.Value)})
			}
		}
	}
	return marks
}

// gradientMarks marks the norm where it is not finite, or where elements that are not were counted.
func (a attemptPoints) gradientMarks() []spec.Mark {
	elements := map[int64]spec.Float{}
	norms := map[int64]*spec.Float{}
	var steps []int64
	for _, p := range a[spec.SeriesNonfiniteGrads] {
		if p.Value != 0 {
			elements[p.Step] = p.Value
			steps = append(steps, p.Step)
		}
	}
	for _, p := range a[spec.SeriesGradNorm] {
		if !p.Value.IsFinite() {
			norms[p.Step] = new(p.Value)
			steps = append(steps, p.Step)
		}
	}

	scaled := slices.ContainsFunc(a[spec.SeriesLossScale], func(p spec.Point) bool { return p.Value != 1 })
	var marks []spec.Mark
	for _, step := range steps {
		mark := spec.Mark{Series: spec.SeriesGradNorm, Step: step, Kind: spec.MarkNonfinite, Value: norms[step], Elements: elements[step]}
		if scaled && a.skipped(step) {
			mark.Kind = spec.MarkSkipped
		}
		marks = append(marks, mark)
	}
	return marks
}
