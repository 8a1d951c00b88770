package goodput

import (
	"cmp"
	"slices"

	"ringside/wire"
)

// Nearest finds the track of a source or, failing that, another of the same reporter. Built-in training has one
// track for all its series. It returns nil if there is none.
func (s *Steps) Nearest(from wire.StepSource) *Track {
	if exact := s.track(from); exact != nil {
		return exact
	}
	for _, t := range s.Tracks {
		if t.From.Source == from.Source && t.From.Probe == from.Probe && t.From.Calls == from.Calls {
			return t
		}
	}
	return nil
}

// Times reports whether the track can time a series that runs from step first to step last.
// A series that has not come a third of the way is taken to count something else, such as epochs.
func (t *Track) Times(first, last int64) bool {
	if len(t.Ends) < 2 {
		return false
	}
	end := t.last().Step
	// An evaluation may come before the first step.
	isWithin := first >= t.First-1 && last <= end
	return isWithin && 3*(last-t.First) >= end-t.First
}

// TimeOf is when a step was reported. The steps between two that the track has kept are taken to be equally long.
func (t *Track) TimeOf(step int64) wire.Moment {
	i, _ := slices.BinarySearchFunc(t.Ends, step, func(end wire.StepEnd, step int64) int { return cmp.Compare(end.Step, step) })
	switch i {
	case 0:
		return t.Ends[0].At
	case len(t.Ends):
		return t.last().At
	}
	return between(t.Ends[i-1], t.Ends[i], step)
}
