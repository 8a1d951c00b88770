package lifecycle_test

import (
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// offerSpare is what the scheduler does when it has found one.
func (p *probedRun) offerSpare() {
	p.write(func(tx *store.Tx) error {
		return lifecycle.ReplaceStraggler(tx, must(tx.Run(p.runID)), placement.Allocation{Node: "c", Slots: []int{0, 1}})
	})
}

func TestAStragglerIsReplacedOnlyWhileItIsSlow(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "on_straggler: replace", "signal: {name: USR1}")
	p.slow(3)
	p.tick()
	p.slow(-1)
	p.tick()
	p.offerSpare()
	p.wantState(spec.Running)

	p.slow(3)
	p.pass(time.Minute)
	p.tick()
	frames := p.frames()
	p.pass(time.Minute)
	p.tick()
	if more := p.frames() - frames; more != 0 {
		t.Errorf("waiting for a spare made %d frames, want none", more)
	}
	p.offerSpare()
	if assigned := p.assigned(); !assigned.Stop || assigned.Kill || !assigned.Signal {
		t.Errorf("the ranks should get their signal and their grace: %+v", assigned)
	}
	run := p.end(obey)
	if want := "starting again with c in the place of b: straggler on rank 3 (b)"; run.State != spec.Queued || !strings.HasPrefix(run.Reason, want) {
		t.Errorf("the run is %s (%s), want queued (%s)", run.State, run.Reason, want)
	}
	p.wantEvents("run.straggler is slowed: straggler on rank 3 (b)", "run.restarted starts again after attempt 1: starting again with c in the place of b")
}

func TestRanksThatFinishAsTheyAreReplacedHaveSucceeded(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "on_straggler: replace")
	p.slow(3)
	p.tick()
	p.offerSpare()
	p.wantState(spec.Stopping)
	p.end(succeed)
	p.wantState(spec.Succeeded)
}

func TestAnInputBoundRunIsNoStraggler(t *testing.T) {
	t.Parallel()
	p := startProbed(t, testdb.SQLite(t), "on_straggler: replace")
	p.slow(-1)
	for rank := range p.ranks {
		pace := p.ranks[rank].Pace
		pace.DataWait = 0.1
		pace.DataPercent = 60
	}
	p.tick()
	p.wantWarnings("input-bound #1")
	p.offerSpare()
	p.wantState(spec.Running)
}
