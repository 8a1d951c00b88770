package pace

import (
	"math"

	"ringside/verdict/ranks"
)

// steadyRatio is how much longer than at first a stage may work, and still count as unchanged.
const steadyRatio = 1.1

// compareWithPast is for a pipeline whose stages have no peers. It finds the one stage that has become slower since its
// first steps while the others have not.
func compareWithPast(stages []*ranks.Rank) *finding {
	for _, stage := range stages {
		if stage.Pace.First == nil || stage.Pace.First.Work.Median == 0 || stage.WorldSize != len(stages) {
			return nil
		}
	}
	slowed := findSlowedStage(stages)
	if slowed == nil {
		return nil
	}
	// The first steps are few. If they varied as much as the stage has slowed, they prove nothing.
	growth := slowed.Pace.Short.Median/slowed.Pace.First.Work.Median - 1
	for _, stage := range stages {
		if first := stage.Pace.First.Work; first.High-first.Low > growth*first.Median {
			return nil
		}
	}
	return explainSlowedStage(stages, slowed)
}

func findSlowedStage(stages []*ranks.Rank) *ranks.Rank {
	var slowed *ranks.Rank
	for _, stage := range stages {
		now := spreadOf(stage.Pace.Short)
		first := spreadOf(&stage.Pace.First.Work)
		if now.median < steadyRatio*first.median {
			continue
		}
		if slowed != nil || !now.exceeds(first, ratioShort) {
			return nil
		}
		slowed = stage
	}
	return slowed
}

// explainSlowedStage returns nil if the stage costs the run nothing, or may not be at fault.
func explainSlowedStage(stages []*ranks.Rank, slowed *ranks.Rank) *finding {
	now := slowed.Pace.Short
	first := slowed.Pace.First
	found := &finding{slow: []*ranks.Rank{slowed}, steps: now.Steps, work: float64(now.Median), usualWork: float64(first.Work.Median), isOwnPast: true}
	half := found.excess() / 2
	// Any stage may be the one that logs.
	if between(slowed)-float64(first.Between) > half {
		return nil
	}
	longestOther := 0.0
	for _, other := range stages {
		// Steps of unequal length mean that a report is from before a change that slows all stages.
		if math.Abs(stepping(slowed)-stepping(other)) > half {
			return nil
		}
		if other != slowed {
			longestOther = max(longestOther, float64(other.Pace.Short.Median))
		}
	}
	// It shows in a longer step, or in more work than any other stage has.
	found.lost = min(max(stepping(slowed)-float64(first.StepTime), found.work-longestOther), found.excess())
	if found.lost < found.excess()/8 {
		return nil
	}
	if loading(slowed)-float64(first.DataWait) > half {
		found.sink = sinkData
	}
	return found
}
