package goodput

import (
	"cmp"
	"math"
	"slices"

	"ringside/wire"
)

// nearby is how many of a track's first or last ends give its pace there.
const nearby = 6

// training is the part of an attempt that went into steps.
type training struct {
	attempt *Attempt
	// from is the start of its first step, and to the end of its last.
	from, to wire.Moment
	// kept is the end of the last step that no later attempt did again.
	kept wire.Moment
	// finest is the track that tells best when steps ended.
	finest *Track
}

// habit is how a source reports, as the whole run shows it. It stands in for what an attempt was too short to show.
type habit struct {
	stride int64
	pace   float64
	// first is the first step that the run reported.
	first int64
}

type habits map[wire.StepSource]habit

// findTrainings has an entry for each attempt, which is nil if it took no step. It is nil if none reported two.
func findTrainings(attempts []Attempt) (trainings []*training, repeatsUnknown bool) {
	known := habitsOf(attempts)
	if len(known) == 0 {
		return nil, false
	}
	trainings = make([]*training, len(attempts))
	var startup *float64
	for i := range attempts {
		trainings[i] = known.trainingOf(&attempts[i], startup)
		if trainings[i] != nil && startup == nil {
			startup = new(trainings[i].from - attempts[i].Placed)
		}
	}
	return trainings, !known.findRepeats(attempts, trainings)
}

// habitsOf leaves out the sources that never reported two steps in one attempt.
func habitsOf(attempts []Attempt) habits {
	firsts := map[wire.StepSource]int64{}
	longest := map[wire.StepSource]*Track{}
	for _, attempt := range attempts {
		for _, track := range attempt.Steps.Tracks {
			rival := longest[track.From]
			if rival == nil {
				firsts[track.From] = track.First
			}
			if rival == nil || track.Reports > rival.Reports {
				longest[track.From] = track
			}
		}
	}
	known := habits{}
	for from, track := range longest {
		if track.Reports < 2 {
			continue
		}
		found := habit{stride: track.stride(), pace: secondsPerStep(track.Ends), first: firsts[from]}
		if from.Probe { // It leaves steps out, but never its first or its last.
			found.stride = 1
		}
		known[from] = found
	}
	return known
}

// trainingOf finds when an attempt's steps began and ended. startup is how long the run first took to get to a step, if it has.
func (h habits) trainingOf(attempt *Attempt, startup *float64) *training {
	tracks := slices.DeleteFunc(slices.Clone(attempt.Steps.Tracks), func(t *Track) bool { return h[t.From].stride == 0 })
	if len(tracks) == 0 {
		return nil
	}
	finest := slices.MaxFunc(tracks, func(a, b *Track) int { return cmp.Compare(weight(a), weight(b)) })
	found := &training{attempt: attempt, from: h.start(finest, attempt.Placed, startup), to: finest.last().At, finest: finest}
	for _, track := range tracks {
		// Other values may come long after the last step, as those of an evaluation do.
		if track.From.Loss != "" || track.From.Probe {
			found.to = max(found.to, track.last().At)
		}
	}
	if attempt.Ended != 0 { // Some steps may have followed the last report.
		unreported := float64(h[finest.From].stride-1) * h.paceAtEnd(finest)
		found.to = max(found.to, min(finest.last().At+unreported, cmp.Or(attempt.Stopped, attempt.Ended)))
	}
	found.kept = found.to
	return found
}

// weight ranks tracks by how well they time steps. The probe sees each one, unless it loses sight of them, as in a CUDA graph.
func weight(t *Track) float64 {
	switch {
	case t.From.Probe:
		return 4 * float64(t.last().Step)
	case t.From.Loss != "":
		return 2 * float64(t.Reports)
	}
	return float64(t.Reports)
}

// start is when the first step began, going by a track's first report. That comes at the end of one step, or of a whole stride.
func (h habits) start(t *Track, placed wire.Moment, startup *float64) wire.Moment {
	pace := h.paceAtStart(t)
	reported := t.Ends[0].At - float64(t.Ends[0].Step-t.First)*pace
	steps := float64(h.mostStepsBefore(t))
	if startup != nil && pace > 0 && t.First > h[t.From].first {
		steps = min(steps, max(math.Round((reported-placed-*startup)/pace), 1))
	}
	return max(reported-steps*pace, placed)
}

// mostStepsBefore bounds the steps that an attempt took up to a track's first report.
func (h habits) mostStepsBefore(t *Track) int64 { return min(h[t.From].stride, max(t.First, 1)) }

func (h habits) paceAtStart(t *Track) float64 {
	return h.pace(t, t.Ends[:min(len(t.Ends), nearby)])
}

func (h habits) paceAtEnd(t *Track) float64 {
	return h.pace(t, t.Ends[max(len(t.Ends)-nearby, 0):])
}

func (h habits) pace(t *Track, ends []wire.StepEnd) float64 {
	return cmp.Or(secondsPerStep(ends), h[t.From].pace)
}
