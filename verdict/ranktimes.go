package verdict

import (
	"time"

	"ringside/spec"
	"ringside/verdict/pace"
)

// ComparedSteps is how many of a rank's latest steps its times are the median of.
const ComparedSteps = 20

// CompareRanks splits each rank's step into work and waiting, and names the [pace.Straggler], if there is one.
// It reads the ranks' step_time and comm_wait, of one attempt. All ranks' steps last alike, since they wait for the slowest.
func CompareRanks(all []spec.Series) spec.RankTimes {
	stepTimes := latestMedians(all, spec.SeriesStepTime)
	waits := latestMedians(all, spec.SeriesCommWait)
	times := spec.RankTimes{Steps: ComparedSteps, Ranks: []spec.RankTime{}}
	for rank, stepTime := range stepTimes {
		times.Ranks = append(times.Ranks, spec.RankTime{WorldRank: rank, WorkingSeconds: max(stepTime-waits[rank], 0), WaitingSeconds: waits[rank]})
	}
	pace.SortByWork(times.Ranks)
	if len(times.Ranks) > 0 {
		middle := times.Ranks[len(times.Ranks)/2] // of two ranks, the faster
		times.Typical = &spec.StepSplit{ComputeSeconds: middle.WorkingSeconds, WaitingSeconds: middle.WaitingSeconds}
	}

	work := make([]time.Duration, len(times.Ranks))
	for i, rank := range times.Ranks {
		work[i] = time.Duration(rank.WorkingSeconds * float64(time.Second))
	}
	if slowest, typical, found := pace.Straggler(work); found && typical > 0 {
		times.Straggler = &spec.Straggler{WorldRank: times.Ranks[slowest].WorldRank, Ratio: float64(work[slowest]) / float64(typical)}
	}
	return times
}

// latestMedians has, by rank, the median of a series' latest values that can be times.
func latestMedians(all []spec.Series, name string) map[int]float64 {
	// Anyone may post points. The bound keeps a time within a [time.Duration], and leaves out NaN and the infinities.
	const mostSeconds = 1e9
	medians := map[int]float64{}
	for _, series := range all {
		if series.Name != name || series.Rank == nil {
			continue
		}
		var seconds []float64
		for _, p := range series.Points[max(len(series.Points)-ComparedSteps, 0):] {
			if p.Value >= 0 && p.Value < mostSeconds {
				seconds = append(seconds, float64(p.Value))
			}
		}
		if len(seconds) > 0 {
			medians[*series.Rank] = Median(seconds)
		}
	}
	return medians
}
