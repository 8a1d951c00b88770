package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// suiteOf makes a suite of commands, each with the given keys.
func suiteOf(keys ...string) *spec.Suite {
	text := "{kind: command, command: x, " + strings.Join(keys, "}\n---\n{kind: command, command: x, ") + "}"
	return must(spec.NewSuite(must(spec.ParseAll([]byte(text)))))
}

// matrixOf is the key for a matrix of some runs.
func matrixOf(runs int) string {
	values := make([]string, runs)
	for i := range values {
		values[i] = fmt.Sprint(i)
	}
	return "matrix: {N: [" + strings.Join(values, ", ") + "]}"
}

func (h *harness) submitGroup(user string, keys ...string) int64 {
	return must(store.ParseGroupID(must(h.SubmitGroup(h.Context(), user, suiteOf(keys...), "")).ID))
}

func (h *harness) group(id int64) spec.Group {
	return must(store.Get(h.Context(), h.Store, func(r store.Reader) (spec.Group, error) { return r.DescribeGroup(must(r.Group(id))) }))
}

func (h *harness) wantGroup(id int64, state spec.State, reason string) {
	h.Helper()
	if group := h.group(id); group.State != state || group.Reason != reason {
		h.Fatalf("group %d is %s (%s), want %s (%s)", id, group.State, group.Reason, state, reason)
	}
}

// finish ends a placed run of one rank, and then does the leader's work on stages.
func (h *harness) finish(id int64, exit wire.Exit) {
	h.end(h.allocations(id)[0].Node, exit, nil)
	h.awaitVerdicts()
	must(0, h.settle(h.Context(), nil))
}

func (h *harness) cancel(id int64) {
	must(h.Lifecycle.Cancel(h.Context(), id, "cancelled by bob", false))
	must(0, h.settle(h.Context(), nil))
}

func TestASuiteGoesOnAfterAFailureAndEndsWithACancel(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 4)
	id := h.submitGroup("bob", "name: a", "name: b", "name: c", "name: d")
	h.wantGroup(id, spec.Queued, "0 of 4 runs succeeded so far")
	h.wantStates("at first", spec.Starting, spec.Queued, spec.Queued, spec.Queued)
	h.wantRun(2, spec.Queued, "waiting for run 1 (a) to end")
	h.finish(1, raised)
	h.wantStates("after a failure", spec.Failed, spec.Starting, spec.Queued, spec.Queued)
	h.wantGroup(id, spec.Running, "0 of 4 runs succeeded so far; run 1 (a) failed")
	h.cancel(2)
	h.finish(2, wire.Exit{Stopped: true})
	h.wantRun(4, spec.Cancelled, "not started, since run 2 (b) was cancelled")
	h.wantGroup(id, spec.Failed, "0 of 4 runs succeeded; run 1 (a) failed")
}

func TestAfterWaitsForAWholeMatrixAndThroughItsRestarts(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 4)
		id := h.submitGroup("bob", "after: [train]", "name: train, max_restarts: 1, "+matrixOf(2))
		h.wantStates("at first", spec.Queued, spec.Starting, spec.Starting)
		h.finish(2, wire.Exit{})
		h.finish(3, raised)
		h.cycleThroughTests()
		h.wantRun(3, spec.Starting, "")
		h.wantRun(1, spec.Queued, "waiting for train to succeed")
		h.finish(3, wire.Exit{})
		h.wantRun(1, spec.Starting, "")
		h.finish(1, wire.Exit{})
		h.wantGroup(id, spec.Succeeded, "3 of 3 runs succeeded")
	})
}

func TestAFailureCancelsAllThatDependsOnItAndIsNamed(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 2)
		id := h.submitGroup("bob", "name: prepare", "name: train, after: [prepare], "+matrixOf(2), "after: [train]", "name: other")
		h.submit("ada", "after: [4]")
		h.wantRun(6, spec.Queued, "waiting for run 4 to succeed")
		h.finish(1, raised)
		for _, run := range []int64{2, 3, 4, 6} {
			h.wantRun(run, spec.Cancelled, "not started, since run 1 (prepare) failed")
		}
		h.finish(5, wire.Exit{})
		h.wantGroup(id, spec.Failed, "1 of 5 runs succeeded; run 1 (prepare) failed")
	})
}

func TestAfterTakesRunsThatHaveEndedButNoDeletedOne(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.submit("bob", "name: good")
	h.submit("bob", "name: bad")
	h.submit("bob", "after: [1, 1]")
	h.wantStates("at first", spec.Starting, spec.Starting, spec.Queued)
	h.finish(1, wire.Exit{})
	h.finish(2, raised)
	if late := h.submit("bob", "after: [1, 2]"); late.State != spec.Cancelled || late.Reason != "not started, since run 2 (bad) failed" {
		t.Errorf("a run after a failed one is %s (%s), want cancelled", late.State, late.Reason)
	}
	doc := must(spec.Parse([]byte("{kind: command, command: x, after: [1]}")))
	first := must(h.Submit(h.Context(), "bob", doc, "key"))
	h.deleteRun(1)
	h.wantRun(3, spec.Starting, "")
	h.wantRun(5, spec.Starting, "")
	if again, err := h.Submit(h.Context(), "bob", doc, "key"); err != nil || again.ID != first.ID {
		t.Errorf("the same key gives run %s and %v, want run %s", again.ID, err, first.ID)
	}
	if _, err := h.Submit(h.Context(), "bob", doc, ""); err == nil || !strings.Contains(err.Error(), "has been deleted") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestAfterHearsOfARunThatNoWebhookIsToldOf(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 0)
	h.submit("bob", "name: test")
	h.write(func(tx *store.Tx) error {
		run := must(tx.Run(1))
		run.Retry.TestsSuspects = true
		return tx.SaveRun(run)
	})
	h.submit("bob", "after: [1]")
	h.cancel(1)
	h.wantRun(2, spec.Cancelled, "run 1 (test) was cancelled")
}

func TestARunThatWaitsForOthersReservesNothingAndTakesNoQuota(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.write(func(tx *store.Tx) error { return tx.SetQuota(store.Quota{UserName: "bob", Slots: new(2)}) })
	h.submitGroup("bob", "name: a, priority: 9, max_parallel: 1, "+matrixOf(2), "after: [a], priority: 9, nodes: 2")
	h.submit("bob", "name: later")
	h.wantStates("at first", spec.Starting, spec.Queued, spec.Queued, spec.Starting)
}

func TestAHeldRunLeavesItsPlaceAndMaxParallelHoldsOnItsRelease(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 0)
	h.submitGroup("bob", "max_parallel: 1, "+matrixOf(4))
	must(h.cycle(h.Context()))
	h.update(1, `{"held": true}`)
	h.update(2, `{"held": true}`)
	h.update(4, `{"priority": 1}`)
	h.join("n1", 4)
	h.wantStates("while held", spec.Queued, spec.Queued, spec.Queued, spec.Starting)
	h.update(1, `{"held": false}`)
	h.submit("ada", "name: later")
	h.wantRun(1, spec.Queued, "max_parallel: 1")
	h.wantRun(5, spec.Starting, "")
}

func TestANewGroupIsAnsweredAsItWasStored(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 0)
	h.submit("bob", "name: cancelled")
	h.cancel(1)
	for _, after := range []string{"a", "1"} {
		answer := must(h.SubmitGroup(h.Context(), "bob", suiteOf("name: a, "+matrixOf(2), "after: ["+after+"]"), ""))
		stored := must(store.Get(h.Context(), h.Store, func(r store.Reader) (spec.Group, error) { return r.GroupWithRuns(must(store.ParseGroupID(answer.ID))) }))
		if got, want := string(must(json.Marshal(answer))), string(must(json.Marshal(stored))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAPlanOfAnEarlierLeaderCannotBreakMaxParallel(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 0)
	h.submitGroup("bob", "max_parallel: 1, "+matrixOf(2))
	must(h.cycle(h.Context()))
	h.update(1, `{"held": true}`)
	must(h.cycle(h.Context()))
	h.update(1, `{"held": false}`)
	h.join("n1", 2)
	h.wantStates("at first", spec.Starting, spec.Queued)
	stale := placement.Decision{Run: 2, Device: spec.DeviceCPU, Allocations: []placement.Allocation{{Node: "n1", Slots: []int{1}}}}
	must(0, h.commit(h.Context(), []placement.Decision{stale}))
	h.wantRun(2, spec.Queued, "")
}

func TestALargeMatrixIsMadeAndCancelledWithFewFramesAndEvents(t *testing.T) {
	t.Parallel()
	const runs = 3 * partRuns
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 1)
		h.Store.KeepEvents(store.Audience{ServerEvents: spec.ServerEvents()})
		before := h.cursor(store.ClusterStream)
		id := h.submitGroup("bob", "tags: [sweep], "+matrixOf(runs))
		if frames := h.cursor(store.ClusterStream) - before; frames != 1 {
			t.Errorf("making it took %d frames, want 1", frames)
		}
		h.wantRun(1, spec.Starting, "")
		if len(h.view.runs) != admittedPerStage {
			t.Errorf("a cycle looks at %d runs, want %d", len(h.view.runs), admittedPerStage)
		}

		before = h.cursor(store.ClusterStream)
		must(0, h.CancelGroup(h.Context(), id, "cancelled by bob", true))
		if frames := h.cursor(store.ClusterStream) - before; frames > admittedPerStage+2 {
			t.Errorf("cancelling it took %d frames, want no more than for the admitted runs", frames)
		}
		if counts := h.group(id).Counts; counts != (spec.GroupCounts{Running: 1, Cancelled: runs - 1}) {
			t.Errorf("got %+v, want all cancelled but the one that is stopping", counts)
		}
		if !h.assigned("n1")[0].Kill {
			t.Error("the running one was not killed")
		}
		page := must(h.Store.Frames(runs, store.FrameFilter{UntilEnd: true}).Read(h.Context(), 0))
		if !page.Ended || len(page.Frames) != 1 || !strings.Contains(string(page.Frames[0].Data), `"state":"cancelled"`) {
			t.Errorf("the last run's stream is %+v, want its end", page)
		}

		h.finish(1, wire.Exit{Stopped: true})
		h.wantGroup(id, spec.Cancelled, fmt.Sprintf("cancelled by bob; 0 of %d runs succeeded", runs))
		events := must(store.Get(h.Context(), h.Store, func(r store.Reader) (int, error) { return r.CountEvents(store.ServerReceiver) }))
		if events != 11 {
			t.Errorf("the webhook gets %d events, want 10 of runs and the group's end", events)
		}
	})
}

func TestAGroupThatWasCommittedIsFinishedFromABackupWithItsUploads(t *testing.T) {
	t.Parallel()
	const runs = 2 * partRuns
	testdb.Each(t, func(t *testing.T, location string) {
		crashed := newHarnessWithoutVerdicts(t, testdb.SQLite(t))
		upload := must(crashed.Store.PutBlob(t.Context(), strings.NewReader("code")))
		suite := suiteOf(matrixOf(runs), "workdir: '"+upload.Ref+"'")
		lost := errors.New("the commit is lost")
		_ = crashed.Store.Write(t.Context(), func(tx *store.Tx) error {
			must(AddGroup(tx, "bob", suite, "key"))
			return lost
		})
		crashed.write(func(tx *store.Tx) error {
			_, err := AddGroup(tx, "bob", suite, "key")
			return err
		})
		if stored := len(crashed.runs()); stored == 0 || stored > partRuns {
			t.Fatalf("the first write stored %d runs, want one part", stored)
		}

		restored := must(store.Open(t.Context(), location))
		must(0, crashed.Store.CopyTo(t.Context(), restored))
		must(0, restored.Close())
		h := newHarnessWithoutVerdicts(t, location)
		if alone := h.submit("ada", "name: alone"); alone.ID != fmt.Sprint(runs+2) {
			t.Errorf("the next run has the id %s, want one behind the group's", alone.ID)
		}
		must(0, h.settle(t.Context(), nil))
		if got := len(h.runs()); got != runs+2 {
			t.Errorf("there are %d runs, want %d", got, runs+2)
		}
		if last := h.run(runs + 1); string(last.Spec.Workdir) != upload.Ref {
			t.Errorf("the last run has the workdir %q, want the upload", last.Spec.Workdir)
		}
		if next := h.submitGroup("bob", matrixOf(1)); next != 2 {
			t.Errorf("the next group has the id %d, want 2", next)
		}
	})
}
