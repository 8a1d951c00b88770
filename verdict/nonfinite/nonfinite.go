// Package nonfinite finds the step, the parameter and the rank at which gradients first stopped being finite.
package nonfinite

import (
	"cmp"
	"slices"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// The verdict waits for the last rank's report for baseWaitSeconds and waitSteps steps, but at most for mostWaitSeconds.
// The steps are for GPUs, whose gradients are read a step or two late.
const (
	baseWaitSeconds = 15
	waitSteps       = 3
	mostWaitSeconds = 600
)

// Judge returns nil while all gradients are finite, and for a short while after, until every rank has reported on that step.
func Judge(snapshot ranks.Snapshot) *spec.Cause {
	step := firstBadStep(snapshot.Ranks)
	if step == nil {
		return nil
	}
	if step.missing > step.gone && !snapshot.Final && !step.overdue() {
		return nil
	}
	cause := &spec.Cause{
		Code:     spec.CauseNonfiniteGradient,
		Step:     new(step.number),
		Tensor:   step.tensor(),
		Evidence: step.evidence(),
		Advice:   step.advice(),
	}
	if origin := step.origin(); origin != nil {
		origin.Blame(cause)
	}
	return cause
}

// badStep is what the ranks saw in the first step that any of them found not finite.
type badStep struct {
	number int64
	// first has the ranks that had a NaN of their own at the earliest point in the step, and later those that had one after.
	first, later []*ranks.Rank
	// passive has the ranks that saw it only once others could have brought it.
	passive []*ranks.Rank
	// checked counts the ranks that have reported on the step, and missing the others. Of those, gone have ended.
	checked, missing, gone int
}

func firstBadStep(all []ranks.Rank) *badStep {
	var step *badStep
	for i := range all {
		found := all[i].Nonfinite
		if found != nil && (step == nil || found.Step < step.number) {
			step = &badStep{number: found.Step}
		}
	}
	if step == nil {
		return nil
	}
	step.count(all)
	for i := range all {
		if found := all[i].Nonfinite; found != nil && found.Step == step.number {
			step.add(&all[i])
		} else if found := all[i].Scattered; found != nil && found.Step == step.number {
			sender := all[i]
			sender.Nonfinite = found
			step.add(&sender)
		}
	}
	return step
}

// count finds how many ranks have reported on the step, including those that the snapshot lacks.
func (s *badStep) count(all []ranks.Rank) {
	worldSize := 0
	for i := range all {
		rank := &all[i]
		worldSize = max(worldSize, rank.WorldSize)
		if rank.Nonfinite != nil || rank.CheckedStep >= s.number {
			s.checked++
		} else if rank.Liveness == wire.Gone {
			s.gone++
		}
	}
	s.missing = max(worldSize, len(all)) - s.checked
}

func (s *badStep) add(rank *ranks.Rank) {
	if !rank.Nonfinite.Own {
		s.passive = append(s.passive, rank)
		return
	}
	if len(s.first) == 0 {
		s.first = []*ranks.Rank{rank}
		return
	}
	switch order := comparePoints(rank.Nonfinite, s.first[0].Nonfinite); {
	case order < 0:
		s.later = append(s.later, s.first...)
		s.first = []*ranks.Rank{rank}
	case order == 0:
		s.first = append(s.first, rank)
	default:
		s.later = append(s.later, rank)
	}
}

var placesInOrder = []wire.NonfinitePlace{wire.InInput, wire.InOutput, wire.InLoss, wire.InGradient}

// comparePoints orders two sightings by where in their step they were.
func comparePoints(a, b *wire.Nonfinite) int {
	return cmp.Or(cmp.Compare(a.Pass, b.Pass), cmp.Compare(placeOrder(a.Place), placeOrder(b.Place)))
}

// placeOrder takes a place that it does not know for the last.
func placeOrder(place wire.NonfinitePlace) int {
	if i := slices.Index(placesInOrder, place); i >= 0 {
		return i
	}
	return len(placesInOrder) - 1
}

// overdue reports whether the missing ranks have had their time.
func (s *badStep) overdue() bool {
	return slices.ContainsFunc(slices.Concat(s.first, s.later, s.passive), func(rank *ranks.Rank) bool {
		wait := float64(baseWaitSeconds)
		if rank.Pace != nil && rank.Pace.StepTime > 0 {
			wait = min(wait+waitSteps*float64(rank.Pace.StepTime), mostWaitSeconds)
		}
		// StillSeconds goes on growing after the probe has stopped writing.
		waited := rank.Age.Seconds() + float64(max(rank.Nonfinite.Seconds, rank.StillSeconds))
		return !(waited < wait) // also if it is a NaN
	})
}

// origin returns the rank on which the NaN arose, or nil if nothing singles one out.
func (s *badStep) origin() *ranks.Rank {
	if len(s.first) != 1 {
		return nil
	}
	rank := s.first[0]
	// A missing rank may have passed it on. Among whole replicas, though, it would have reached all the others as early.
	if s.missing > 0 && (!rank.Nonfinite.Whole || s.checked == 1) {
		return nil
	}
	return rank
}

// witnesses returns the ranks that were the closest to where it arose.
func (s *badStep) witnesses() []*ranks.Rank {
	if len(s.first) > 0 {
		return s.first
	}
	return s.passive
}

// tensor returns the parameter that the most witnesses name.
func (s *badStep) tensor() string {
	counts := map[string]int{}
	commonest := ""
	for _, rank := range s.witnesses() {
		name := rank.Nonfinite.Tensor
		if name == "" {
			continue
		}
		counts[name]++
		if counts[name] > counts[commonest] {
			commonest = name
		}
	}
	return shorten(commonest)
}
