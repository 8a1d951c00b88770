package goodput

import (
	"cmp"
	"math"
	"slices"

	"ringside/wire"
)

// findRepeats sets up to when each training was kept. It reports false if the steps do not show where some attempt resumed.
func (h habits) findRepeats(attempts []Attempt, trainings []*training) bool {
	trainings = slices.DeleteFunc(slices.Clone(trainings), func(t *training) bool { return t == nil })
	from, numbered := h.bestNumbering(attempts)
	if !numbered {
		return len(trainings) < 2
	}
	// lowest is the lowest step after which a later attempt has resumed.
	const none = math.MaxInt64
	lowest := int64(none)
	for i, t := range slices.Backward(trainings) {
		track := t.attempt.Steps.track(from)
		if track == nil {
			if lowest != none {
				lowest -= t.keepSteps(lowest-h.reached(trainings[:i], from), h[from].pace)
			}
			continue
		}
		resumed := h.resumedAfter(track, t.from)
		switch {
		case lowest <= resumed:
			t.kept = t.from
		case lowest != none:
			h.keepUntil(t, track, resumed, lowest)
		}
		lowest = min(lowest, resumed)
	}
	return trainings[len(trainings)-1].attempt.Steps.track(from) != nil
}

// reached is the step at which the last of these trainings that reported any has ended, or 0.
func (h habits) reached(trainings []*training, from wire.StepSource) int64 {
	for _, t := range slices.Backward(trainings) {
		if track := t.attempt.Steps.track(from); track != nil {
			return track.last().Step + stepsIn(t.to-track.last().At, h.paceAtEnd(track))
		}
	}
	return 0
}

// keepSteps is for a training that ended before its first numbered report. It counts only for the steps that
// are missing between the attempts before it and those after it. It returns how many of them it took.
func (t *training) keepSteps(missing int64, pace float64) int64 {
	t.kept = min(t.from+float64(max(missing, 0))*pace, t.to)
	return stepsIn(t.kept-t.from, pace)
}

// stepsIn is 0 if the pace is not known.
func stepsIn(seconds, pace float64) int64 {
	if pace == 0 {
		return 0
	}
	return int64(math.Round(seconds / pace))
}

// bestNumbering picks, among the sources whose steps the script stated, the one that the most attempts have.
func (h habits) bestNumbering(attempts []Attempt) (best wire.StepSource, found bool) {
	type tally struct {
		attempts int
		weight   float64
		counted  bool
	}
	tallies := map[wire.StepSource]*tally{}
	var sources []wire.StepSource
	for _, attempt := range attempts {
		for _, track := range attempt.Steps.Tracks {
			if tallies[track.From] == nil {
				tallies[track.From] = &tally{}
				sources = append(sources, track.From)
			}
			t := tallies[track.From]
			t.attempts++
			t.weight += weight(track)
			t.counted = t.counted || track.Counted
		}
	}
	sources = slices.DeleteFunc(sources, func(from wire.StepSource) bool { return from.Probe || tallies[from].counted || h[from].stride == 0 })
	if len(sources) == 0 {
		return best, false
	}
	return slices.MaxFunc(sources, func(a, b wire.StepSource) int {
		return cmp.Or(cmp.Compare(tallies[a].attempts, tallies[b].attempts), cmp.Compare(tallies[a].weight, tallies[b].weight))
	}), true
}

// resumedAfter is the step before the first one of an attempt whose training began then.
func (h habits) resumedAfter(t *Track, began wire.Moment) int64 {
	taken := stepsIn(t.Ends[0].At-began, h.paceAtStart(t)) - (t.Ends[0].Step - t.First)
	return t.First - min(max(taken, 1), h.mostStepsBefore(t))
}

// keepUntil counts a training only up to step, after which a later attempt resumed. resumed is the step before its own first.
func (h habits) keepUntil(t *training, track *Track, resumed, step int64) {
	last := track.last()
	if step >= last.Step {
		pace := h.paceAtEnd(track)
		limit := cmp.Or(t.attempt.Stopped, t.attempt.Ended)
		t.kept = max(min(last.At+float64(step-last.Step)*pace, limit), last.At)
		// The next attempt may show steps whose reports never came, as from a dead node. Less than a step is none.
		if t.kept > t.to-pace/2 {
			t.to = max(t.to, t.kept)
			t.kept = t.to
		}
		return
	}
	ends := append([]wire.StepEnd{{Step: resumed, At: t.from}}, track.Ends...)
	i := slices.IndexFunc(ends, func(end wire.StepEnd) bool { return end.Step > step })
	// A pause after the step, as for its checkpoint, is not done again.
	withPause := ends[i].At - float64(ends[i].Step-step)*h.pace(track, track.Ends)
	t.kept = between(ends[i-1], ends[i], step)
	if ends[i-1].Step == step {
		t.kept = max(t.kept, withPause)
	}
}
