package pace

import (
	"cmp"
	"slices"

	"ringside/verdict/ranks"
)

// compareWithPast is for a pipeline whose stages have no peers. It finds the one stage that has become slower since its
// first steps while the others have not.
func compareWithPast(stages []*ranks.Rank) *finding {
	for _, stage := range stages {
		if stage.Pace.First == nil || stage.Pace.First.Work.Median == 0 || stage.WorldSize != len(stages) {
			return nil
		}
	}
	for _, w := range windows {
		if w.countsDelay || slices.ContainsFunc(stages, func(r *ranks.Rank) bool { return w.of(r.Pace) == nil }) {
			return nil
		}
		slowed := slices.MaxFunc(stages, func(a, b *ranks.Rank) int { return cmp.Compare(growth(a, w), growth(b, w)) })
		if hasSlowed(slowed, w) && othersAreSteady(stages, slowed, w) {
			return explainSlowedStage(stages, slowed, w)
		}
	}
	return nil
}

// growth is how much longer a stage works than at first, as a share of that.
func growth(stage *ranks.Rank, w window) float64 {
	return float64(w.of(stage.Pace).Median)/float64(stage.Pace.First.Work.Median) - 1
}

// hasSlowed asks more than a comparison with peers does, since the first steps are few: a clear gap between then and now.
func hasSlowed(stage *ranks.Rank, w window) bool {
	now := spreadOf(w.of(stage.Pace))
	first := spreadOf(&stage.Pace.First.Work)
	return now.exceeds(first, ratioShort) && now.low-first.high > (now.median-first.median)/2
}

// othersAreSteady rules out a change that slows all stages, such as longer sequences.
func othersAreSteady(stages []*ranks.Rank, slowed *ranks.Rank, w window) bool {
	mostLag := int64(w.of(slowed.Pace).Steps / 3)
	for _, other := range stages {
		if other == slowed {
			continue
		}
		// A report of other steps may be from before the change, or from after its end.
		if other.Step < slowed.Step-mostLag || other.Step > slowed.Step+mostLag {
			return false
		}
		now := w.of(other.Pace)
		if float64(now.High/min(now.Low, other.Pace.First.Work.Low))-1 > growth(slowed, w)*2/3 {
			return false
		}
	}
	return true
}

// explainSlowedStage returns nil if the stage costs the run nothing, or may not be at fault.
func explainSlowedStage(stages []*ranks.Rank, slowed *ranks.Rank, w window) *finding {
	now := w.of(slowed.Pace)
	first := slowed.Pace.First
	found := &finding{slow: []*ranks.Rank{slowed}, steps: now.Steps, work: float64(now.Median), usualWork: float64(first.Work.Median), isOwnPast: true}
	half := found.excess() / 2
	// Any stage may be the one that logs.
	if between(slowed)-float64(first.Between) > half {
		return nil
	}
	longestOther := 0.0
	for _, other := range stages {
		if other != slowed {
			longestOther = max(longestOther, float64(w.of(other.Pace).Median))
		}
	}
	// The cost shows in a longer step, or in more work than any other stage has.
	found.lost = min(max(stepping(slowed)-float64(first.StepTime), found.work-longestOther), found.excess())
	if found.lost < found.excess()/8 {
		return nil
	}
	if loading(slowed)-float64(first.DataWait) > half {
		found.sink = sinkData
	}
	return found
}
