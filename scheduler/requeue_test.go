package scheduler

import (
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const signalAndRequeue = "timeout: 2h, requeue: true, signal: {name: USR1, before: 1h}"

// endWith reports the end of an attempt on n1, and returns the first run once that has been judged.
func (h *harness) endWith(attemptID string, exit wire.Exit) *store.Run {
	exit.At = time.Now().Add(time.Minute)
	h.report("n1", wire.AllocationStatus{AttemptID: attemptID, Done: true, Processes: []wire.ProcessStatus{{PID: 1, Exit: &exit}}})
	h.awaitVerdicts()
	return h.run(1)
}

var terminated = wire.Exit{Code: 143, Signal: "SIGTERM", Stopped: true}

func TestTheSignalIsAskedForBeforeTheTimeLimitAndWithdrawnByACancel(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h, _ := startOne(t, location, signalAndRequeue)
		h.stateAfter(50 * time.Minute)
		if h.assigned("n1")[0].Signal {
			t.Fatal("the signal is asked for 10m early")
		}
		if wait := must(h.cycle(t.Context())); wait > 10*time.Minute {
			t.Errorf("the scheduler would sleep for %v, past the signal in 10m", wait)
		}
		h.stateAfter(10 * time.Minute)
		if got := h.assigned("n1")[0]; !got.Signal || got.Stop {
			t.Fatalf("at its time, signal is %v and stop is %v; want only the signal", got.Signal, got.Stop)
		}
		must(h.Lifecycle.Cancel(t.Context(), 1, "cancelled", false))
		if h.assigned("n1")[0].Signal {
			t.Error("a cancel waits for the ranks to save")
		}
	})
}

func TestAPreemptionComesWithTheSignalAndAnOldWorkerIsNamed(t *testing.T) {
	t.Parallel()
	h, _ := startOne(t, testdb.SQLite(t), "preemptible: true, signal: {name: USR1}")
	h.submit("eve", "priority: 1")
	must(h.cycle(t.Context()))
	if got := h.assigned("n1")[0]; !got.Signal || !got.Stop {
		t.Errorf("signal is %v and stop is %v, want both", got.Signal, got.Stop)
	}
	// The harness's workers state no revision.
	if warnings := h.run(1).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0].Evidence, "too old to send the spec's signal") {
		t.Errorf("the warnings are %+v, want one of an old worker", warnings)
	}
}

func TestHowARunEndsAfterItsSignal(t *testing.T) {
	t.Parallel()
	outOfMemory := &spec.Cause{Code: spec.CauseHostOOM, Evidence: "killed for memory"}
	peerLeft := &spec.Cause{Code: spec.CauseIBRetryExceeded, Evidence: "no answer"}
	for name, test := range map[string]struct {
		keys string
		exit wire.Exit
		want spec.State
	}{
		"saves and exits with 0":       {signalAndRequeue, wire.Exit{Signalled: true}, spec.Queued},
		"saves and exits with 1":       {signalAndRequeue, wire.Exit{Code: 1, Signalled: true}, spec.Queued},
		"saves and dies of the signal": {signalAndRequeue, wire.Exit{Code: 138, Signal: "SIGUSR1", Signalled: true}, spec.Queued},
		"loses a peer that has left":   {signalAndRequeue, wire.Exit{Code: 1, Signalled: true, Cause: peerLeft}, spec.Queued},
		"runs out of memory":           {signalAndRequeue, wire.Exit{Code: 137, Signalled: true, Cause: outOfMemory}, spec.Failed},
		"finishes without having it":   {signalAndRequeue, wire.Exit{}, spec.Succeeded},
		"fails without having it":      {signalAndRequeue, wire.Exit{Code: 1}, spec.Failed},
		"has no requeue":               {"timeout: 2h, signal: {name: USR1, before: 1h}", wire.Exit{Signalled: true}, spec.Succeeded},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, attemptID := startOne(t, testdb.SQLite(t), test.keys)
			h.stateAfter(time.Hour)
			if run := h.endWith(attemptID, test.exit); run.State != test.want {
				t.Errorf("the run is %s (%s), want %s", run.State, run.Reason, test.want)
			}
		})
	}
}

func TestARequeuedRunSpendsNoRestartAndGoesBehindThoseThatWait(t *testing.T) {
	t.Parallel()
	h, attemptID := startOne(t, testdb.SQLite(t), "timeout: 1h, requeue: true, max_restarts: 1")
	waiting := h.submit("bob", "name: waiting")
	h.stateAfter(time.Hour)
	run := h.endWith(attemptID, terminated)
	if run.State != spec.Queued || !strings.Contains(run.Reason, "requeue 1 of") {
		t.Fatalf("the run is %s (%s), want it requeued", run.State, run.Reason)
	}
	if run.Retry.Restarts != 0 {
		t.Errorf("it spent %d restarts, want none", run.Retry.Restarts)
	}
	must(h.cycle(t.Context()))
	if got := h.assigned("n1")[0].RunID; got != waiting.ID {
		t.Errorf("the node went to run %s, want the waiting run %s", got, waiting.ID)
	}
}

func TestACancelWinsOverARequeue(t *testing.T) {
	t.Parallel()
	h, attemptID := startOne(t, testdb.SQLite(t), "timeout: 1h, requeue: true")
	h.stateAfter(time.Hour)
	must(h.Lifecycle.Cancel(t.Context(), 1, "cancelled", false))
	if run := h.endWith(attemptID, terminated); run.State != spec.Cancelled {
		t.Errorf("the run is %s (%s), want cancelled", run.State, run.Reason)
	}
}

func TestRequeuesEndAtTheirLimit(t *testing.T) {
	t.Parallel()
	h, attemptID := startOne(t, testdb.SQLite(t), "timeout: 1h, requeue: true, max_restarts: 5")
	run := h.run(1)
	run.Retry.Requeues = spec.MaxRequeues - 1
	h.write(func(tx *store.Tx) error { return tx.SaveRun(run) })
	h.stateAfter(time.Hour)
	h.endWith(attemptID, terminated)
	must(h.cycle(t.Context()))
	attemptID = h.assigned("n1")[0].AttemptID
	h.report("n1", wire.AllocationStatus{AttemptID: attemptID, Processes: []wire.ProcessStatus{{PID: 1}}})
	h.stateAfter(time.Hour)
	run = h.endWith(attemptID, terminated)
	if run.State != spec.Failed || !strings.Contains(run.Reason, "requeued 100 times") {
		t.Errorf("the run is %s (%s), want it failed at the limit", run.State, run.Reason)
	}
}
