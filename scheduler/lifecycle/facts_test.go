package lifecycle_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func warning(code string, rank int) store.Fact {
	return store.Fact{Process: rank, Warnings: []spec.Cause{{Code: code, Rank: &rank}}}
}

func hasWarnings(count int) func(*store.Run) bool {
	return func(run *store.Run) bool { return len(run.Warnings) >= count }
}

func TestThousandsOfRanksThatWarnAlikeLeaveTwoFacts(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newLeader(t, location)
		a := h.start(command)
		pending := func() int {
			return len(must(store.Get(t.Context(), h.Store, func(r store.Reader) ([]store.PendingFact, error) { return r.PendingFacts(a.id, 10) })))
		}
		var facts []store.Fact
		for rank := range 2048 {
			facts = append(facts, warning(spec.CauseNonfiniteLoss, rank))
		}
		h.record(a, facts...)
		if got := pending(); got != 2 {
			t.Errorf("%d facts are pending, want 2", got)
		}
		must(0, h.Report(t.Context(), a.node, wire.Report{Allocations: []wire.AllocationStatus{{AttemptID: a.id}}}))
		if warnings := h.run(a).Warnings; len(warnings) != 1 || *warnings[0].Rank != 0 {
			t.Errorf("got the warnings %+v, want that of rank 0", warnings)
		}
		h.record(a, facts[1])
		if got := pending(); got != 0 {
			t.Errorf("a repeat of an applied fact leaves %d pending, want 0", got)
		}
	})
}

func TestEveryFactCountsOnceAndInOrderBeforeTheVerdict(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newLeader(t, location)
		a := h.start(builtIn)
		const count = 500 // more than one write applies
		var facts []store.Fact
		for i := 1; i <= count; i++ {
			check := spec.Check{Name: "correct", Passed: i < count, Detail: fmt.Sprint("check ", i)}
			facts = append(facts, store.Fact{Event: &wire.Event{Check: &check}})
		}
		h.record(a, facts...)
		h.exit(a, 0)
		h.goRun()
		run := h.wantEnd(a, spec.Failed)
		if len(run.Checks) != 1 || run.Checks[0].Detail != "check 500" {
			t.Errorf("got the checks %+v, want only the last", run.Checks)
		}
		if due := must(store.Get(t.Context(), h.Store, store.Reader.AttemptsDue)); len(due) != 0 {
			t.Errorf("%v is still due", due)
		}
	})
}

// panickingHealth stands for a bug that only some results reach.
type panickingHealth struct{ lifecycle.Health }

func (panickingHealth) Suspect(*store.Tx, lifecycle.Suspicion) error { panic("a bug") }

func TestAFactThatCannotBeAppliedFailsOnlyItsOwnAttempt(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newLeader(t, location)
		bad := h.start("kind: diagnose")
		good := h.start(command)
		h.Health = panickingHealth{h.Health}
		result := spec.Diagnosis{Nodes: []spec.NodeVerdict{{Name: bad.node, Verdict: spec.VerdictDead}}}
		h.record(bad, warning("before", 0), store.Fact{Event: &wire.Event{Diagnosis: &wire.DiagnosisPart{Diagnosis: result}}}, warning("after", 0))
		h.record(good, warning("other", 0))
		h.goRun()
		run := h.await(bad, "the facts around the bad one", hasWarnings(2))
		if run.State != spec.Stopping || !strings.Contains(run.Reason, "could not act on what process 0 reported") {
			t.Errorf("the run is %s (%s), want it stopping for its fact", run.State, run.Reason)
		}
		h.await(good, "the other run's warning", hasWarnings(1))
		h.exit(good, 0)
		h.wantEnd(good, spec.Succeeded)
	})
}

func TestTheLeaderActsOnWhatAnotherServerStored(t *testing.T) {
	t.Parallel()
	location := testdb.Postgres(t)
	leader := newLeader(t, location)
	follower := newServer(t, location, "follower")
	a := leader.start(command)
	leader.goRun()
	for i := range 3 {
		follower.record(a, warning(fmt.Sprint("code-", i), 0))
		follower.await(a, "a warning", hasWarnings(i+1))
	}
	follower.exit(a, 3)
	follower.wantEnd(a, spec.Failed)
}

func TestLaterReportsOfANaNStillReviseWhomItsWarningNames(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	a := h.start(command, "launch: per_node", "ranks_per_node: 2")
	report := func(process int, step int64) spec.Cause {
		nan := spec.Cause{Code: spec.CauseNonfiniteLoss, Rank: &process, Step: &step}
		h.record(a, store.Fact{Process: process, Warnings: []spec.Cause{nan}})
		must(0, h.Report(t.Context(), a.node, wire.Report{Allocations: []wire.AllocationStatus{{AttemptID: a.id}}}))
		return h.run(a).Warnings[0]
	}
	report(0, 9)
	if got := report(1, 8); *got.Step != 8 {
		t.Errorf("the warning is of step %d, want the earlier step 8", *got.Step)
	}
	if got := report(2, 8); got.Rank != nil {
		t.Errorf("the warning names rank %d, want nobody since two reported that step", *got.Rank)
	}
}

type hurriedClock struct{ lifecycle.Clock }

func (c hurriedClock) After(d time.Duration) <-chan time.Time { return c.Clock.After(d / 100) }

// A server can be killed between committing a fact and notifying the leader. A second store on one SQLite file never notifies.
func TestTheLeaderFindsAFactThatItWasNotToldOf(t *testing.T) {
	t.Parallel()
	location := testdb.SQLite(t)
	leader := newLeader(t, location)
	leader.Clock = hurriedClock{leader.Clock}
	silent := newServer(t, location, "silent")
	a := leader.start(command)
	leader.goRun()
	for i := range 10 {
		silent.record(a, warning(fmt.Sprint("code-", i), 0))
		leader.await(a, "a warning", hasWarnings(i+1))
	}
}

func TestPostedNaNsLeaveNoFactsOnceTheRunHasItsWarning(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	a := h.start(command)
	post := func(step int64) {
		loss := spec.Series{Name: spec.SeriesLoss, Points: []spec.Point{{Step: step, Value: spec.Float(math.NaN())}}}
		must(0, ingest.New(h.Store, store.DefaultRunLogQuota, discard).Metrics(t.Context(), a.runID, []spec.Series{loss}))
	}
	post(1)
	must(0, h.Report(t.Context(), a.node, wire.Report{Allocations: []wire.AllocationStatus{{AttemptID: a.id}}}))
	if warnings := h.run(a).Warnings; len(warnings) != 1 {
		t.Fatalf("got the warnings %+v, want one", warnings)
	}
	post(2)
	if due := must(store.Get(t.Context(), h.Store, store.Reader.AttemptsDue)); len(due) != 0 {
		t.Errorf("%v has a fact for the control writer, want none", due)
	}
}
