// Package goodput divides a run's time into the steps that count towards its result, and what was lost around them.
package goodput

import (
	"math"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// Attempt is what is known of one attempt. Its times are by the server's clock.
type Attempt struct {
	Number int
	// Stopped is when it was told to stop. That and Ended are 0 until they happen.
	Placed, Stopped, Ended wire.Moment
	// Cause is why it failed or is failing.
	Cause *spec.Cause
	Steps Steps
	// Hangs has a moment inside each hang that was found.
	Hangs []wire.Moment
}

// Run is what is known of a run.
type Run struct {
	Attempts []Attempt
	Ended    bool
	Now      wire.Moment
}

// Judge returns an empty timeline unless some attempt has reported two steps.
func Judge(run Run) spec.Timeline {
	timeline := spec.Timeline{Attempts: []spec.AttemptTimeline{}}
	trainings, repeatsUnknown := findTrainings(run.Attempts)
	if trainings == nil {
		return timeline
	}
	total := &spec.Goodput{RepeatsUnknown: repeatsUnknown}
	for i := range run.Attempts {
		part := spec.AttemptTimeline{Number: run.Attempts[i].Number, Spans: run.spans(i, trainings[i])}
		for _, span := range part.Spans {
			count(span, &part.ProductiveSeconds, &part.LostSeconds)
			count(span, &total.ProductiveSeconds, &total.LostSeconds)
		}
		timeline.Attempts = append(timeline.Attempts, part)
	}
	if total.ProductiveSeconds > 0 {
		total.Ratio = math.Round(1e4*total.ProductiveSeconds/(total.ProductiveSeconds+total.LostSeconds.Total())) / 1e4
	}
	total.Checkpoint = adviseCheckpoints(run.Attempts, trainings, total.ProductiveSeconds+total.LostSeconds.Repeated)
	timeline.Goodput = total
	return timeline
}

func count(span spec.Span, productive *float64, lost *spec.LostSeconds) {
	sum := productive
	switch span.Kind {
	case spec.SpanStarting:
		sum = &lost.Starting
	case spec.SpanHung:
		sum = &lost.Hung
	case spec.SpanRestarting:
		sum = &lost.Restarting
	case spec.SpanRepeated:
		sum = &lost.Repeated
	case spec.SpanFinishing:
		sum = &lost.Finishing
	}
	*sum = toMilliseconds(*sum + span.Seconds)
}

func toMilliseconds(seconds float64) float64 { return math.Round(seconds*1e3) / 1e3 }

func timeOf(moment wire.Moment) time.Time {
	return time.UnixMilli(int64(math.Round(moment * 1e3))).UTC()
}

// faulted reports whether the attempt was ended by trouble, and not by a user, a preemption or its time limit.
func (a *Attempt) faulted() bool { return a.Cause != nil && a.Cause.Code != spec.CauseTimeLimit }
