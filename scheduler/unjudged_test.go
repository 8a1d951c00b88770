package scheduler

import (
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// newVerdictHarness has nodes of one slot each, and a clock so far behind that no verdict is slow unless the test says so.
func newVerdictHarness(t *testing.T, location string, nodes ...string) *harness {
	h := newHarnessWithoutVerdicts(t, location)
	h.clock.advance(-time.Hour)
	for _, node := range nodes {
		h.join(node, 1)
	}
	return h
}

// end reports that the only rank on a node has ended.
func (h *harness) end(node string, exit wire.Exit, cause *spec.Cause) {
	allocation := h.assigned(node)[0]
	exit.At = time.Now().Add(time.Minute) // after the cause
	process := wire.ProcessStatus{ID: allocation.Processes[0].ID, PID: 1, Exit: &exit}
	h.report(node, wire.AllocationStatus{AttemptID: allocation.AttemptID, Done: true, Cause: cause, Processes: []wire.ProcessStatus{process}})
}

// wantStates runs a cycle and compares the runs' states, oldest run first.
func (h *harness) wantStates(when string, want ...spec.State) {
	h.Helper()
	must(h.cycle(h.Context()))
	for _, run := range h.runs() {
		if run.State != want[run.ID-1] {
			h.Fatalf("%s, run %d is %s (%s), want %s", when, run.ID, run.State, run.Reason, want[run.ID-1])
		}
	}
}

func (h *harness) judgeAll() {
	h.startJudging()
	h.awaitVerdicts()
}

func TestARunThatStartsAgainKeepsItsPlaceWhileItIsJudged(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newVerdictHarness(t, location, "n1")
		h.submit("bob", "nodes: 1")
		h.submit("bob", "nodes: 1")
		h.wantStates("at first", spec.Starting, spec.Queued)
		h.end("n1", wire.Exit{Code: 1}, &spec.Cause{Code: spec.CausePortInUse})
		h.wantStates("before the verdict", spec.Stopping, spec.Queued)
		h.judgeAll()
		h.wantStates("after the verdict", spec.Starting, spec.Queued)
	})
}

func TestNoRunStartsOnANodeThatAVerdictIsAboutToDrain(t *testing.T) {
	t.Parallel()
	h := newVerdictHarness(t, testdb.SQLite(t), "n1", "n2", "n3", "n4")
	h.submit("bob", "hosts: [n1], preflight: true")
	h.submit("bob", "hosts: [n1]")
	h.wantStates("at first", spec.Starting, spec.Queued)
	h.report("n1", wire.AllocationStatus{AttemptID: h.assigned("n1")[0].AttemptID, Done: true, Cause: &spec.Cause{Code: spec.CauseGPUECC}})
	h.wantStates("before the verdict", spec.Stopping, spec.Queued)
	h.judgeAll()
	h.wantStates("after the verdict", spec.Failed, spec.Queued)
}

func TestAPreemptedRunKeepsItsPlaceAndItsPreemptorStopsNoOther(t *testing.T) {
	t.Parallel()
	h := newVerdictHarness(t, testdb.SQLite(t), "n1", "n2", "n3")
	h.submit("bob", "hosts: [n3], preemptible: true")
	h.submit("bob", "nodes: 2, preemptible: true")
	h.submit("bob", "nodes: 1")
	h.wantStates("at first", spec.Starting, spec.Starting, spec.Queued)
	h.submit("ada", "nodes: 2, priority: 1")
	h.wantStates("once it is preempted", spec.Starting, spec.Stopping, spec.Queued, spec.Queued)
	h.end("n1", wire.Exit{Stopped: true}, nil)
	h.end("n2", wire.Exit{Stopped: true}, nil)
	h.join("n4", 1)
	h.wantStates("before the verdict", spec.Starting, spec.Stopping, spec.Queued, spec.Queued)
	h.judgeAll()
	h.wantStates("after the verdict", spec.Starting, spec.Queued, spec.Queued, spec.Starting)
}

func TestNoRunIsPreemptedWhileItIsJudged(t *testing.T) {
	t.Parallel()
	h := newVerdictHarness(t, testdb.SQLite(t), "n1")
	h.submit("bob", "preemptible: true, expect: [{log: {match: done}}]")
	h.wantStates("at first", spec.Starting)
	h.end("n1", wire.Exit{}, nil)
	h.submit("ada", "priority: 1")
	h.wantStates("before the verdict", spec.Starting, spec.Queued)
}

func TestASlowVerdictKeepsSlotsAndQuotaOnlyForSeconds(t *testing.T) {
	t.Parallel()
	h := newVerdictHarness(t, testdb.SQLite(t), "n1")
	h.write(func(tx *store.Tx) error { return tx.SetQuota(store.Quota{UserName: "bob", Slots: new(1)}) })
	h.submit("bob", "nodes: 1")
	h.submit("bob", "nodes: 1")
	h.wantStates("at first", spec.Starting, spec.Queued)
	h.end("n1", wire.Exit{Code: 1}, nil)

	// A server that takes the lead an hour later gives the verdict its time again.
	h.clock.advance(2 * time.Hour)
	h.listeningSince = h.clock.Now().Add(time.Minute)
	h.wantStates("under a new leader", spec.Stopping, spec.Queued)
	if wait := must(h.cycle(t.Context())); wait > time.Minute+5*time.Second {
		t.Errorf("the scheduler would sleep for %v, and leave the node idle", wait)
	}
	h.clock.advance(time.Minute + 5*time.Second)
	h.wantStates("seconds later", spec.Stopping, spec.Starting)
}
