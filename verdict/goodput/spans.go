package goodput

import (
	"cmp"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

// spans lays out an attempt's time, and the wait after it. t is nil if it took no step.
func (r *Run) spans(index int, t *training) []spec.Span {
	attempt := &r.Attempts[index]
	end := cmp.Or(attempt.Ended, r.Now)
	stop := cmp.Or(attempt.Stopped, end)
	l := layout{spans: []spec.Span{}, at: attempt.Placed, limit: end}
	if t == nil {
		l.extend(spec.SpanStarting, stop)
	} else {
		l.extend(spec.SpanStarting, t.from)
		l.addSteps(t)
		if attempt.hungAfter(t) {
			l.extend(spec.SpanHung, stop)
		}
	}

	isLast := index == len(r.Attempts)-1
	switch {
	case attempt.Ended == 0: // What the time since its last step went into is not known yet.
	case isLast && r.Ended && t == nil:
		l.extend(spec.SpanStarting, end)
	case isLast && r.Ended:
		l.extend(spec.SpanFinishing, end)
	case !attempt.faulted(): // It waits in the queue like any run.
		l.extend(spec.SpanRestarting, end)
	default:
		l.limit = r.Now
		if !isLast {
			l.limit = r.Attempts[index+1].Placed
		}
		l.extend(spec.SpanRestarting, l.limit)
	}
	return l.spans
}

// hungAfter reports whether the attempt hung from its last step until it was told to stop.
func (a *Attempt) hungAfter(t *training) bool {
	if a.Ended != 0 && a.Stopped == 0 { // It ended well, so its ranks only waited for one that evaluated or saved.
		return false
	}
	if slices.ContainsFunc(a.Hangs, func(at wire.Moment) bool { return at > t.to }) {
		return true
	}
	return a.Cause != nil && slices.Contains(causesOfWaiting, a.Cause.Code)
}

// causesOfWaiting are found only after ranks have stood still for some time.
var causesOfWaiting = []string{spec.CauseHang, spec.CauseCollectiveMismatch, spec.CauseCollectiveTimeout, spec.CauseStalled, spec.CauseNodeLost}

// layout adds spans end to end, up to a limit.
type layout struct {
	spans     []spec.Span
	at, limit wire.Moment
}

// extend gives the time up to until to one kind. It does nothing if that is already given.
func (l *layout) extend(kind spec.SpanKind, until wire.Moment) {
	until = min(until, l.limit)
	seconds := toMilliseconds(timeOf(until).Sub(timeOf(l.at)).Seconds())
	if seconds <= 0 {
		return
	}
	if last := len(l.spans) - 1; last >= 0 && l.spans[last].Kind == kind {
		l.spans[last].Seconds = toMilliseconds(l.spans[last].Seconds + seconds)
	} else {
		l.spans = append(l.spans, spec.Span{Kind: kind, From: timeOf(l.at), Seconds: seconds})
	}
	l.at = until
}

// addSteps lays out a training, with the hangs that ended by themselves.
func (l *layout) addSteps(t *training) {
	attempt := t.attempt
	train := func(until wire.Moment) {
		l.extend(spec.SpanProductive, min(until, t.kept))
		l.extend(spec.SpanRepeated, until)
	}
	ends := t.finest.Ends
	pace := secondsPerStep(ends)
	for i := 1; i < len(ends); i++ {
		before, after := ends[i-1], ends[i]
		if !slices.ContainsFunc(attempt.Hangs, func(at wire.Moment) bool { return before.At < at && at < after.At }) {
			continue
		}
		// Ranks that wait for another's checkpoint look hung too.
		train(min(before.At+float64(after.Step-before.Step)*pace+attempt.savingBetween(before.At, after.At), after.At))
		l.extend(spec.SpanHung, after.At)
	}
	train(t.to)
}

func (a *Attempt) savingBetween(from, to wire.Moment) (seconds float64) {
	for _, save := range a.Steps.Saves {
		if from < save.At && save.At <= to {
			seconds += save.Seconds
		}
	}
	return seconds
}
