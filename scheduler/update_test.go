package scheduler

import (
	"errors"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// tryUpdate changes a run as its owner, who is a member.
func (h *harness) tryUpdate(id int64, body string) (spec.Run, error) {
	return h.Lifecycle.Update(h.Context(), id, must(spec.ParseRunUpdate([]byte(body))), lifecycle.Caller{User: h.run(id).UserName})
}

func (h *harness) update(id int64, body string) spec.Run {
	h.Helper()
	run, err := h.tryUpdate(id, body)
	if err != nil {
		h.Fatalf("update run %d with %s: %v", id, body, err)
	}
	return run
}

func (h *harness) wantRefused(id int64, body, why string) {
	h.Helper()
	if _, err := h.tryUpdate(id, body); err == nil || !strings.Contains(err.Error(), why) {
		h.Errorf("updating run %d with %s gave %v, want %q", id, body, err, why)
	}
}

func TestAnExtendedLimitMovesTheSignalTheStopAndTheNextAttempt(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h, attemptID := startOne(t, location, signalAndRequeue)
		wantAfter := func(pause time.Duration, signal, stop bool) {
			t.Helper()
			h.stateAfter(pause)
			if got := h.assigned("n1")[0]; got.Signal != signal || got.Stop != stop {
				t.Fatalf("signal is %v and stop is %v, want %v and %v", got.Signal, got.Stop, signal, stop)
			}
		}
		wantAfter(time.Hour, true, false)
		run := h.update(1, `{"timeout": "5h"}`)
		if !strings.Contains(run.Warnings[len(run.Warnings)-1].Evidence, "a second time") {
			t.Errorf("the warnings are %+v, want one that the old worker signals only once", run.Warnings)
		}
		streamed := must(store.Get(t.Context(), h.Store, func(r store.Reader) (spec.Run, error) { return must(r.RunAt(1, must(r.Cursor(1)))).Run() }))
		if got := streamed.Attempts[0]; streamed.Spec.Timeout != run.Spec.Timeout || got.Deadline.Sub(got.StartedAt) != 5*time.Hour {
			t.Errorf("the stream has a timeout of %v and the attempt %+v, want 5h in both", streamed.Spec.Timeout, got)
		}
		wantAfter(2*time.Hour, false, false)
		wantAfter(time.Hour, true, false)
		wantAfter(time.Hour, true, true)
		h.wantRefused(1, `{"timeout": "6h"}`, "is stopping")

		h.endWith(attemptID, terminated)
		must(h.cycle(t.Context()))
		next := h.update(1, `{"notes": "again"}`).Attempts[1]
		if lasts := next.Deadline.Sub(next.StartedAt); lasts != 5*time.Hour {
			t.Errorf("the next attempt has %v, want 5h", lasts)
		}
	})
}

func TestALimitCanBeAddedShortenedOrRemovedWhileTheRunRuns(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		keys, body string
		want       spec.State
	}{
		"added":     {"name: x", `{"timeout": "1h"}`, spec.Stopping},
		"shortened": {"timeout: 9h", `{"timeout": "1h"}`, spec.Stopping},
		"removed":   {"timeout: 1h", `{"timeout": "0s"}`, spec.Running},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, _ := startOne(t, testdb.SQLite(t), test.keys)
			h.update(1, test.body)
			h.stateAfter(2 * time.Hour)
			if run := h.run(1); run.State != test.want {
				t.Errorf("the run is %s (%s), want %s", run.State, run.Reason, test.want)
			}
		})
	}
}

func TestAnUpdateThatComesAfterTheSchedulersReadStillCounts(t *testing.T) {
	t.Parallel()
	h, _ := startOne(t, testdb.SQLite(t), "timeout: 1h")
	h.submit("bob", "name: second")
	h.join("n2", 1)
	must(0, h.Store.View(t.Context(), h.view.refresh))
	late := h.clock.Now().Add(2 * time.Hour)
	plan := placement.Plan(h.view.snapshot(late, late, ""))

	h.update(1, `{"timeout": "3h"}`)
	h.update(2, `{"held": true}`)
	must(0, h.commit(t.Context(), plan))
	must(h.checkTimers(t.Context(), late))
	if state := h.run(1).State; state != spec.Running {
		t.Errorf("the extended run is %s, want running", state)
	}
	if state := h.run(2).State; state != spec.Queued {
		t.Errorf("the held run is %s, want queued", state)
	}
}

func TestAHeldRunReservesNothingAndStartsOnceItIsReleased(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.submit("ann", "name: first")
	h.wantOn(1, "n1")
	h.submit("bob", "nodes: 2, priority: 5")
	h.submit("eve", "name: small")
	h.wantRun(3, spec.Queued, "held for an earlier run")

	if reason := h.update(2, `{"held": true}`).Reason; !strings.HasPrefix(reason, "held by bob") {
		t.Errorf("the reason is %q, want it to say who holds the run", reason)
	}
	h.wantOn(3, "n2")
	h.end("n1", wire.Exit{}, nil)
	h.end("n2", wire.Exit{}, nil)
	h.view = view{} // as a new leader has it
	h.wantRun(2, spec.Queued, "")
	h.update(2, `{"held": false}`)
	h.wantOn(2, "n1 n2")
}

func TestARunningRunThatIsHeldGoesOnButKeepsNoNodeForARestart(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 1)
	h.submit("ann", "max_restarts: 1")
	h.wantOn(1, "n1")
	h.update(1, `{"held": true}`)
	h.wantRun(1, spec.Running, "")
	h.crash(1, 0, wire.Exit{Code: 1}, "")
	h.wantRun(1, spec.Queued, "restart 1 of 1")
	other := h.submit("bob", "name: other")
	h.wantOn(must(store.ParseRunID(other.ID)), "n1")
}

func TestARaisedPriorityGoesFirst(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 1)
	h.submit("ann", "name: first")
	h.submit("ann", "name: second")
	h.update(2, `{"priority": 1}`)
	h.wantOn(2, "n1")
}

func TestARunThatStopsForGoodChangesOnlyItsTagsAndNotes(t *testing.T) {
	t.Parallel()
	h, attemptID := startOne(t, testdb.SQLite(t), "timeout: 1h")
	must(h.Lifecycle.Cancel(t.Context(), 1, "cancelled", false))
	if _, err := h.tryUpdate(1, `{"priority": 1}`); !errors.Is(err, store.ErrConflict) {
		t.Errorf("changing its priority gave %v, want a conflict", err)
	}
	h.update(1, `{"tags": ["bad"]}`)
	if tags := h.endWith(attemptID, terminated).Spec.Tags; len(tags) != 1 {
		t.Errorf("it ended with the tags %q, want the new one", tags)
	}
}

func TestAMemberCannotExtendABackfilledRunIntoTheReservation(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.submit("ann", "timeout: 10h")
	h.wantOn(1, "n1")
	h.submit("bob", "nodes: 2, priority: 5")
	h.submit("eve", "timeout: 1h")
	h.wantOn(3, "n2")

	h.update(3, `{"timeout": "9h"}`)
	h.wantRefused(3, `{"timeout": "11h"}`, "would delay run 2")
	h.wantRefused(3, `{"timeout": "0s"}`, "would delay run 2")
	h.update(1, `{"timeout": "20h"}`) // it had its node before run 2 came
	must(h.Lifecycle.Update(t.Context(), 3, spec.RunUpdate{Timeout: new(spec.Duration(11 * time.Hour))}, lifecycle.Caller{User: "root", Admin: true}))
	must(h.Lifecycle.Cancel(t.Context(), 2, "cancelled", false))
	h.update(3, `{"timeout": "30h"}`)
}
