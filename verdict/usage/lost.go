// Package usage judges which of an attempt's time was lost to faults, and adds attempts up over a period.
package usage

import (
	"math"
	"slices"

	"ringside/spec"
)

// Span is a stretch of time that includes From and not To. Both are microseconds since 1970.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// within is the part of the span that lies in another. It may be empty.
func (s Span) within(other Span) Span {
	from := max(s.From, other.From)
	return Span{from, max(min(s.To, other.To), from)}
}

func (s Span) micros() int64 { return s.To - s.From }

// Micros adds up the time that some spans have within a period.
func Micros(spans []Span, period Span) (sum int64) {
	for _, span := range spans {
		sum += span.within(period).micros()
	}
	return sum
}

// IsFault reports whether an attempt with this cause ended in a fault. One that ran out of time or failed a check did its work.
func IsFault(cause *spec.Cause) bool {
	return cause != nil && cause.Code != spec.CauseTimeLimit && cause.Code != spec.CauseCheckFailed
}

// Lost lists what faults cost an attempt, given its run's timeline. An attempt that ended in a fault
// has lost all but its productive steps, and so all if the run has no goodput. Any other has lost its hangs.
func Lost(attempt *Attempt, timeline spec.Timeline) []Span {
	if !attempt.Faulted {
		return spansOf(attempt, timeline, spec.SpanHung)
	}
	var lost []Span
	from := attempt.From
	for _, productive := range spansOf(attempt, timeline, spec.SpanProductive) {
		lost = appendUnlessEmpty(lost, Span{from, productive.From})
		from = productive.To
	}
	return appendUnlessEmpty(lost, Span{from, attempt.To})
}

func spansOf(attempt *Attempt, timeline spec.Timeline, kind spec.SpanKind) (spans []Span) {
	i := slices.IndexFunc(timeline.Attempts, func(a spec.AttemptTimeline) bool { return a.Number == attempt.Number })
	if i < 0 {
		return nil
	}
	for _, span := range timeline.Attempts[i].Spans {
		if span.Kind != kind {
			continue
		}
		from := span.From.UnixMicro()
		to := from + int64(math.Round(span.Seconds*1e6))
		spans = appendUnlessEmpty(spans, Span{from, to}.within(attempt.Span))
	}
	return spans
}

func appendUnlessEmpty(spans []Span, span Span) []Span {
	if span.micros() <= 0 {
		return spans
	}
	return append(spans, span)
}
