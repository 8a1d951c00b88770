package lifecycle_test

import (
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// trainPastSignal signals the attempt, reports one step a second from first to last, and ends every rank with an exit code.
func (p *probedRun) trainPastSignal(first, last int64, code int) *store.Run {
	signalled := p.Store.Now()
	p.write(func(tx *store.Tx) error {
		attempt := must(tx.Attempt(p.id))
		attempt.SignalledAt = &signalled
		return tx.SaveAttempt(attempt)
	})
	steps := wire.StepEnds{From: wire.StepSource{Loss: "loss"}}
	for step := first; step <= last; step++ {
		steps.Ends = append(steps.Ends, wire.StepEnd{Step: step, At: signalled.Moment() + float64(step-first+1)})
	}
	must(0, p.Store.WriteOutput(p.Context(), p.runID, func(tx *store.Tx) error { return tx.AddStepTimes(p.id, []wire.StepEnds{steps}, nil) }))
	return p.end(func(int) *wire.Exit { return &wire.Exit{Code: code, Signalled: true} })
}

func TestOnlyAScriptThatTrainsOnToTheSameStepTwiceHasFinished(t *testing.T) {
	t.Parallel()
	type attempt struct {
		first, last int64
		code        int
	}
	for name, test := range map[string]struct {
		earlier, later attempt
		want           spec.State
	}{
		"finishes":                           {attempt{41, 50, 0}, attempt{43, 50, 0}, spec.Succeeded},
		"stops at its next checkpoint":       {attempt{41, 50, 0}, attempt{91, 100, 0}, spec.Queued},
		"stops at once, and does not resume": {attempt{49, 50, 0}, attempt{49, 50, 0}, spec.Queued},
		"failed the first time":              {attempt{41, 50, 1}, attempt{41, 50, 0}, spec.Queued},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startProbed(t, testdb.SQLite(t), "timeout: 2h", "requeue: true", "signal: {name: USR1}")
			p.trainPastSignal(test.earlier.first, test.earlier.last, test.earlier.code)
			p.wantState(spec.Queued)
			p.wantEvents("run.restarted starts again after attempt 1: waiting to start again: ended after SIGUSR1")
			p.place()
			p.trainPastSignal(test.later.first, test.later.last, test.later.code)
			p.wantState(test.want)
		})
	}
}
