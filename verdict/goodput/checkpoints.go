package goodput

import (
	"math"
	"slices"

	"ringside/spec"
)

// adviseCheckpoints returns nil unless the run has both saved and failed while it trained.
func adviseCheckpoints(attempts []Attempt, trainings []*training, secondsInSteps float64) *spec.CheckpointAdvice {
	var saves []float64
	failures := 0
	for i, attempt := range attempts {
		for _, save := range attempt.Steps.Saves {
			saves = append(saves, save.Seconds)
		}
		if trainings[i] != nil && attempt.failedUnsaved() {
			failures++
		}
	}
	if len(saves) == 0 || failures == 0 || secondsInSteps == 0 {
		return nil
	}
	saves = saves[max(len(saves)-maxSaves, 0):]
	slices.Sort(saves)
	save := saves[len(saves)/2]
	betweenFailures := secondsInSteps / float64(failures)
	return &spec.CheckpointAdvice{
		IntervalSeconds:        toMilliseconds(dalyInterval(save, betweenFailures)),
		SaveSeconds:            math.Round(save*1e6) / 1e6,
		Failures:               failures,
		SecondsBetweenFailures: toMilliseconds(betweenFailures),
	}
}

// failedUnsaved reports whether the attempt failed with no chance to save. A straggler's attempt gets its grace, and a check fails only at the end.
func (a *Attempt) failedUnsaved() bool {
	return a.faulted() && a.Cause.Code != spec.CauseStraggler && a.Cause.Code != spec.CauseCheckFailed
}

// dalyInterval is the work between checkpoints that wastes least, by Daly's higher-order estimate (2006).
// Its first term is Young's, which is enough where saves are short.
func dalyInterval(save, betweenFailures float64) float64 {
	share := save / (2 * betweenFailures)
	if share >= 1 {
		return betweenFailures
	}
	return math.Sqrt(2*save*betweenFailures)*(1+math.Sqrt(share)/3+share/9) - save
}
