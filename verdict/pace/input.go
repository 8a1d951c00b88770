package pace

import (
	"fmt"

	"ringside/spec"
	"ringside/verdict/ranks"
)

// inputBound warns when nine ranks in ten wait for data for over half of their time.
func inputBound(all []*ranks.Rank) *spec.Cause {
	var starved []*ranks.Rank
	size := len(all)
	for _, rank := range all {
		size = max(size, rank.WorldSize)
		// With a loader's workers, the median step may be one whose batch was ready.
		longStep := max(stepping(rank), float64(rank.Pace.Short.High))
		if rank.Pace.DataPercent > 50 && longStep > 2*leastExcess {
			starved = append(starved, rank)
		}
	}
	if len(starved) == 0 || 10*float64(len(starved)) < 9*float64(size) {
		return nil
	}
	who := fmt.Sprintf("%d of %d ranks mostly wait for data: a typical one spends", len(starved), size)
	if size == 1 {
		who = "the rank mostly waits for data: it spends"
	}
	percent := typicalOf(starved, func(r *ranks.Rank) float64 { return float64(r.Pace.DataPercent) })
	return &spec.Cause{
		Code:     spec.CauseInputBound,
		Step:     new(starved[0].Step),
		Evidence: fmt.Sprintf("%s %.0f%% of its time in its DataLoader", who, percent),
		Advice:   "Give the DataLoader more workers, do less for each sample, or move the data to faster storage.",
	}
}
