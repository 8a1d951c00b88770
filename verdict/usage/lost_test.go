package usage

import (
	"slices"
	"testing"
	"time"

	"ringside/spec"
)

func TestAFaultCostsAllButProductiveStepsAndOtherwiseOnlyHangsAreLost(t *testing.T) {
	const second = 1_000_000
	var spans []spec.Span
	for i, kind := range []spec.SpanKind{spec.SpanStarting, spec.SpanProductive, spec.SpanHung, spec.SpanProductive, spec.SpanRepeated, spec.SpanRestarting} {
		spans = append(spans, spec.Span{Kind: kind, From: time.Unix(int64(i), 0), Seconds: 1})
	}
	spans[5].Seconds = 100 // The wait for the next attempt holds no slot.
	timeline := spec.Timeline{Attempts: []spec.AttemptTimeline{{Number: 1, Spans: spans}}}
	for faulted, want := range map[bool][]Span{
		true:  {{0, second}, {2 * second, 3 * second}, {4 * second, 6 * second}},
		false: {{2 * second, 3 * second}},
	} {
		if got := Lost(&Attempt{Span: Span{0, 6 * second}, Number: 1, Faulted: faulted}, timeline); !slices.Equal(got, want) {
			t.Errorf("faulted %v: lost %v, want %v", faulted, got, want)
		}
	}
}
