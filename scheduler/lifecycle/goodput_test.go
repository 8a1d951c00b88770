package lifecycle_test

import (
	"math"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// step lets a second pass, and reports a step at its end.
func (p *probedRun) step(number int64) {
	p.train()
	p.tick()
	ends := wire.StepEnds{From: wire.StepSource{Probe: true}, Ends: []wire.StepEnd{{Step: number, At: wire.MomentOf(p.clock.Now())}}}
	must(0, p.Store.WriteOutput(p.Context(), p.runID, func(tx *store.Tx) error { return tx.AddStepTimes(p.id, []wire.StepEnds{ends}, nil) }))
}

func TestAHangThatEndsByItselfIsLostTimeAndStepsMakeNoFrames(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		p := startProbed(t, location)
		p.clock.now.Store(int64(p.Store.Now())) // The first step begins after the placement.
		frames := p.frames()
		for number := range int64(3) {
			p.step(1 + number)
		}
		if got := p.frames(); got != frames {
			t.Errorf("steps made %d frames", got-frames)
		}
		p.pass(19 * time.Second)
		p.hang(2, 20*time.Second)
		p.tick()
		p.step(4)
		p.step(5)
		p.wantWarnings("")

		timeline := must(store.Get(p.Context(), p.Store, func(r store.Reader) (spec.Timeline, error) {
			return r.Timeline(p.current(), store.TimeOf(p.clock.Now()))
		}))
		if got := timeline.Goodput; got == nil || math.Abs(got.LostSeconds.Hung-20) > 0.01 || math.Abs(got.ProductiveSeconds-5) > 0.01 {
			t.Errorf("got %+v, want 5 productive seconds and 20 hung", got)
		}
		if p.end(succeed).Summary().Goodput == nil {
			t.Error("lists have no goodput for the ended run")
		}
	})
}
