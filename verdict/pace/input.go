package pace

import (
	"fmt"

	"ringside/spec"
	"ringside/verdict/ranks"
)

// isStarved reports whether a rank mostly waits for data.
func isStarved(rank *ranks.Rank) bool {
	// With a loader's workers, the median step may be one whose batch was ready.
	if max(stepping(rank), float64(rank.Pace.Short.High)) < 2*leastExcess {
		return false
	}
	if rank.Pace.DataPercent > 50 {
		return true
	}
	// Where batches come unevenly, much of the rest goes to waiting for ranks that wait for theirs.
	computing := working(rank) - delayed(rank) - loading(rank)
	return rank.Pace.DataPercent > 33 && loading(rank) > computing
}

// inputBound warns when nine in ten of the ranks that load data mostly wait for it.
// In a pipeline, or where one rank loads for others, the rest wait for those.
func inputBound(all []*ranks.Rank) *spec.Cause {
	var starved []*ranks.Rank
	size := len(all)
	withoutLoader := 0
	for _, rank := range all {
		size = max(size, rank.WorldSize)
		if rank.Pace.DataWait == 0 && rank.Pace.DataPercent == 0 {
			withoutLoader++
		}
		if isStarved(rank) {
			starved = append(starved, rank)
		}
	}
	if len(starved) == 0 || 10*float64(len(starved)) < 9*float64(size-withoutLoader) {
		return nil
	}
	who := fmt.Sprintf("%d of %d ranks mostly wait for data: a typical one spends", len(starved), size)
	if len(starved) == 1 {
		who = "the one rank that loads data mostly waits for it: it spends"
	}
	percent := typicalOf(starved, func(r *ranks.Rank) float64 { return float64(r.Pace.DataPercent) })
	return &spec.Cause{
		Code:     spec.CauseInputBound,
		Step:     new(starved[0].Step),
		Evidence: fmt.Sprintf("%s %.0f%% of its time in its DataLoader", who, percent),
		Advice:   "Give the DataLoader more workers, do less for each sample, or move the data to faster storage.",
	}
}
