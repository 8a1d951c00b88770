package lifecycle_test

import (
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// hangWithout has ranks wait for the culprit, second by second, while only node a reports.
func (p *probedRun) hangWithout(culprit, seconds int) {
	for waited := range seconds {
		p.hang(culprit, time.Duration(waited+1)*time.Second)
		p.tick("a")
	}
}

func TestRanksThatWaitOutHangTimeoutForASilentNodeNameIt(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(*probedRun){
		"between calls": (*probedRun).train,
		"inside a call": func(p *probedRun) { p.hang(-1, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "hang_timeout: 10s")
			before(p)
			p.tick()
			p.hangWithout(3, 9)
			p.wantState(spec.Running)
			p.hang(3, 10*time.Second)
			p.tick("a")
			p.wantState(spec.Stopping)
			if !p.assigned().PeerFailed {
				t.Error("the other node is not told that a peer has failed")
			}
			if cause := p.end(obey).Cause; cause.Code != spec.CauseNodeLost || cause.Node != "b" {
				t.Errorf("got the cause %+v, want node-lost on b", cause)
			}
		})
	}
}

func TestASilentNodeAloneEndsNothing(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*probedRun){
		"its ranks train on": func(p *probedRun) {
			for range 20 {
				p.tick("a")
			}
		},
		"the ranks also wait for another": func(p *probedRun) { p.hangWithout(0, 20) },
		"the server was away": func(p *probedRun) {
			p.pass(time.Minute)
			p.hang(3, time.Minute)
			for range 9 {
				p.tick("a")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := startProbed(t, testdb.SQLite(t), "hang_timeout: 3s")
			for range 12 {
				p.tick()
			}
			outage(p)
			p.wantState(spec.Running)
		})
	}
}

func TestOnlyAFailedAttemptThatMayRestartLeavesAnAbsentNodeBehind(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		p := startProbed(t, location, "max_restarts: 1")
		leave := func() store.AllocationState {
			must(0, p.registry.Disconnect(p.Context(), "b", 1))
			must(0, p.LeaveAbsentNodes(p.Context(), p.Store.Now()))
			return must(store.Get(p.Context(), p.Store, func(r store.Reader) (*store.Allocation, error) { return r.Allocation(p.id, "b") })).State
		}
		if got := leave(); got != store.AllocationActive {
			t.Fatalf("a running attempt's allocation is %s", got)
		}
		p.report(false, func(process int) *wire.Exit { return map[int]*wire.Exit{0: {Code: 1}}[process] })
		setRestarts := func(used int) {
			run := p.current()
			run.Retry.Restarts = used
			p.write(func(tx *store.Tx) error { return tx.SaveRun(run) })
		}
		setRestarts(1)
		if got := leave(); got != store.AllocationActive {
			t.Fatalf("with no restart left, the allocation is %s", got)
		}
		setRestarts(0)
		if got := leave(); got != store.AllocationLost {
			t.Fatalf("the allocation is %s, want it lost", got)
		}
	})
}
