package results

import (
	"fmt"
	"math"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// RankTimes compares the latest steps of the current attempt's ranks, as of the cursor until.
func RankTimes(r store.Reader, run *store.Run, until int64) (spec.RankTimes, error) {
	// Points that are posted to a queued run belong to its first attempt.
	filter := store.MetricFilter{RunID: run.ID, Attempt: max(run.Attempt, 1), ToStep: math.MaxInt64, Until: until}
	last, err := lastStep(r, filter)
	if err != nil {
		return spec.RankTimes{}, fmt.Errorf("find the last step: %w", err)
	}
	filter.Names = []string{spec.SeriesStepTime, spec.SeriesCommWait}
	filter.FromStep = last - lookBack(run.Spec.Ranks())
	recent, err := r.Metrics(filter)
	if err != nil {
		return spec.RankTimes{}, fmt.Errorf("read step times: %w", err)
	}
	return verdict.CompareRanks(recent), nil
}

// lastStep is the last step that rank 0 has timed or, failing that, the last with a loss.
func lastStep(r store.Reader, filter store.MetricFilter) (int64, error) {
	filter.MaxPoints = 1 // Thinning keeps the last point.
	for _, source := range []struct {
		name string
		rank int
	}{{spec.SeriesStepTime, 0}, {spec.SeriesLoss, store.WholeRun}} {
		filter.Names = []string{source.name}
		filter.Rank = &source.rank
		found, err := r.Metrics(filter)
		if err != nil {
			return 0, err
		}
		if len(found) > 0 && len(found[0].Points) > 0 {
			return found[0].Points[0].Step, nil
		}
	}
	return 0, nil
}

// lookBack is how many steps to read. Nodes ship their output at different moments, so in a small run with
// fast steps one rank's points can be hundreds of steps behind another's. A large run reads little more than it compares.
func lookBack(ranks int) int64 {
	const mostSteps, pointsPerSeries = 2000, 200_000
	steps := min(pointsPerSeries/max(ranks, 1), mostSteps)
	return int64(max(steps, 2*verdict.ComparedSteps))
}
