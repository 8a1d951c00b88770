package batcher

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ringside/formats/runlog"
	"ringside/spec"
)

func expecting(pattern string) *spec.Spec {
	return &spec.Spec{Kind: spec.KindCommand, Expect: []spec.Expectation{{Log: &spec.LogExpectation{Match: pattern}}}}
}

// crowd has thirty attempts write, each with patterns near the limit.
func crowd(t *testing.T, ws *Watches) {
	t.Helper()
	large := expecting("b|" + strings.Repeat("a{1000}", 19))
	for i := range 30 {
		var reading runlog.Reading
		ws.read(ws.of(fmt.Sprint("large-", i), large), large, &reading, []byte("b\n"), nil)
		if len(reading.Matches) != 1 {
			t.Fatalf("attempt %d has the matches %v, want one", i, reading.Matches)
		}
	}
}

func TestLongLinesAreChargedInFull(t *testing.T) {
	const stepsPerLine = 8
	for perLine, want := range map[time.Duration]bool{600 * time.Millisecond: false, time.Second: true, 4 * time.Second: true} {
		var w watch
		for range 100 {
			for range stepsPerLine - 1 {
				w.charge(0, stepBytes)
			}
			w.charge(perLine, stepBytes)
		}
		if got := w.gaveUp(); got != want {
			t.Errorf("at %v for 32 KiB, giving up is %v, want %v", perLine, got, want)
		}
	}
}

func TestAnAttemptsPatternsAreCompiledOnce(t *testing.T) {
	ws, s := NewWatches(), expecting(`loss=\d+`)
	first := ws.compile(ws.of("small", s), s)
	for i := range 1000 {
		ws.compile(ws.of(fmt.Sprint(i), s), s)
	}
	if ws.compile(ws.of("small", s), s) != first {
		t.Error("they were compiled again")
	}
}

func TestCompiledPatternsAreBoundedByTheirSize(t *testing.T) {
	ws := NewWatches()
	crowd(t, ws)
	if kept := ws.compiled.Len(); kept != 10 {
		t.Errorf("the patterns of %d attempts are kept, want 10", kept)
	}
}

func TestAnAttemptWhosePatternsAreCrowdedOutKeepsItsCharge(t *testing.T) {
	ws, s := NewWatches(), expecting("slow")
	ws.compile(ws.of("slow", s), s)
	ws.of("slow", s).charge(2*mostBehind, 0)
	crowd(t, ws)
	if !ws.of("slow", s).gaveUp() {
		t.Error("its patterns are in use again")
	}
}
