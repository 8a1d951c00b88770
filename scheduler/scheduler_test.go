package scheduler

import (
	"errors"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// startOne submits a run of one rank, places it and reports it running.
func startOne(t *testing.T, location, keys string) (h *harness, attemptID string) {
	h = newHarness(t, location)
	h.join("n1", 1)
	h.submit("bob", "%s", keys)
	must(h.cycle(t.Context()))
	attemptID = h.assigned("n1")[0].AttemptID
	h.report("n1", wire.AllocationStatus{AttemptID: attemptID, Processes: []wire.ProcessStatus{{PID: 1}}})
	return h, attemptID
}

// stateAfter moves the clock ahead, runs a cycle and returns the first run's state.
func (h *harness) stateAfter(d time.Duration) spec.State {
	h.clock.advance(d)
	h.cycleThroughTests()
	return h.run(1).State
}

func TestARunIsStoppedAtItsTimeLimitAndNotBefore(t *testing.T) {
	t.Parallel()
	h, _ := startOne(t, testdb.SQLite(t), "timeout: 48h")
	if state := h.stateAfter(47*time.Hour + 30*time.Minute); state != spec.Running {
		t.Fatalf("half an hour before its limit the run is %s, want running", state)
	}
	if wait := must(h.cycle(t.Context())); wait > 30*time.Minute {
		t.Errorf("the scheduler would sleep for %v, past the limit in 30m", wait)
	}
	if state := h.stateAfter(30 * time.Minute); state != spec.Stopping {
		t.Errorf("at its limit the run is %s, want stopping", state)
	}
}

func TestAStallMustStillStandAfterTheServerWasPaused(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h, _ := startOne(t, location, "stall_timeout: 1h")
		if state := h.stateAfter(2 * time.Hour); state != spec.Running {
			t.Fatalf("at first sight of the silence the run is %s, want running", state)
		}
		if state := h.stateAfter(time.Minute); state != spec.Running {
			t.Fatalf("straight after a pause the run is %s, want running", state)
		}
		if state := h.stateAfter(time.Second); state != spec.Stopping {
			t.Errorf("after a second look the run is %s, want stopping", state)
		}
	})
}

func TestOnlyTheSecondRestartWaitsForABackOff(t *testing.T) {
	t.Parallel()
	h, _ := startOne(t, testdb.SQLite(t), "max_restarts: 2")
	h.crash(1, 0, raised, "")
	if state := h.stateAfter(-time.Hour); state != spec.Starting {
		t.Fatalf("after its first failure the run is %s, want starting", state)
	}
	h.crash(1, 0, raised, "")
	if state := h.stateAfter(0); state != spec.Queued {
		t.Fatalf("before its back-off is over the run is %s, want queued", state)
	}
	if state := h.stateAfter(time.Hour + time.Second); state != spec.Starting {
		t.Errorf("after its back-off the run is %s, want starting", state)
	}
}

func TestARestartedRunsQueueAgeStartsWithItsLastAttemptsEnd(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h, attemptID := startOne(t, location, "max_restarts: 1")
		failedAt := h.Store.Now()
		h.report("n1", wire.AllocationStatus{AttemptID: attemptID, Done: true, Processes: []wire.ProcessStatus{{PID: 1, Exit: &wire.Exit{Code: 1}}}})
		h.awaitVerdicts()
		since := must(store.Get(t.Context(), h.Store, store.Reader.QueuedSince))
		if since == nil || *since < failedAt {
			t.Errorf("queued since %v, want %v or later", since, failedAt)
		}
	})
}

func TestADeposedLeaderCannotCommit(t *testing.T) {
	t.Parallel()
	h := newHarness(t, testdb.SQLite(t))
	h.join("n1", 1)
	h.submit("bob", "nodes: 1")
	h.depose()
	if _, err := h.cycle(t.Context()); !errors.Is(err, store.ErrDeposed) {
		t.Errorf("got %v, want %v", err, store.ErrDeposed)
	}
	if state := h.runs()[0].State; state != spec.Queued {
		t.Errorf("the run is %s, want queued", state)
	}
}

func TestALargeRunsRanksAreServedAsTheyAreNow(t *testing.T) {
	t.Parallel()
	h := newHarness(t, testdb.SQLite(t))
	h.join("large", 1024)
	h.submit("bob", "ranks_per_node: 1024")
	must(h.cycle(t.Context()))
	attemptID := h.assigned("large")[0].AttemptID
	for _, status := range []wire.ProcessStatus{{ID: 7, PID: 70}, {ID: 9, PID: 90}, {ID: 7, PID: 70, Exit: &wire.Exit{}}} {
		h.report("large", wire.AllocationStatus{AttemptID: attemptID, Processes: []wire.ProcessStatus{status}})
		run := must(store.Get(t.Context(), h.Store, func(r store.Reader) (spec.Run, error) { return r.Describe(must(r.Run(1))) }))
		rank := run.Ranks[status.ID]
		if rank.PID != status.PID || (rank.ExitCode != nil) != (status.Exit != nil) || rank.Slots[0] != status.ID {
			t.Errorf("after %+v the rank is %+v", status, rank)
		}
	}
}
