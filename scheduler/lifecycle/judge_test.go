package lifecycle_test

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
	"ringside/store/objects"
	"ringside/wire"
)

func TestAPlainSuccessEndsInTheWriteThatReportsIt(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	a := h.start(command)
	h.print(a, "hello\n")
	h.exit(a, 0)
	if state := h.run(a).State; state != spec.Succeeded {
		t.Errorf("the run is %s, want succeeded", state)
	}
}

// printAndLoseLog starts a run whose log is in an object store that has gone, until restore is called.
func (h *harness) printAndLoseLog(text string) (a attempt, restore func()) {
	dir := filepath.Join(h.TempDir(), "objects")
	must(0, os.Mkdir(dir, 0o700))
	must(0, h.Store.UseObjects(h.Context(), store.ObjectsConfig{Store: must(objects.Open("file://" + dir)), Warn: h.Logf}))
	a = h.start(command)
	// The store keeps a small segment in memory, and would not miss its object.
	padding := make([]byte, 4<<10)
	must(rand.Read(padding))
	h.print(a, hex.EncodeToString(padding)+"\n"+text)
	must(0, os.Rename(dir, dir+".away"))
	return a, func() { must(0, os.Rename(dir+".away", dir)) }
}

func (h *harness) failWithLogAway() (a attempt, restore func()) {
	a, restore = h.printAndLoseLog("last words\n")
	h.exit(a, 3)
	return a, restore
}

func TestAVerdictWaitsForItsLogAndDelaysNoOtherRun(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	slow, restore := h.failWithLogAway()
	h.goRun()

	other := h.start(command, "expect: [{log: {match: done}}]")
	h.exit(other, 0)
	h.wantEnd(other, spec.Failed)
	if _, err := h.JudgeOnly(t.Context(), slow.id); !errors.Is(err, store.ErrObjectsAway) {
		t.Errorf("judging without the log gives %v, want %v", err, store.ErrObjectsAway)
	}

	restore()
	if evidence := h.wantEnd(slow, spec.Failed).Cause.Evidence; !strings.Contains(evidence, "last words") {
		t.Errorf("the evidence %q lacks the last line", evidence)
	}
}

type clockAhead struct {
	lifecycle.Clock
	by time.Duration
}

func (c clockAhead) Now() time.Time { return c.Clock.Now().Add(c.by) }

func TestAVerdictGoesWithoutALastLineAfterAMinute(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.Clock = clockAhead{h.Clock, time.Minute}
	a, _ := h.failWithLogAway()
	must(0, must(h.JudgeOnly(t.Context(), a.id))())
	if evidence := h.wantEnd(a, spec.Failed).Cause.Evidence; !strings.Contains(evidence, "its log could not be read") {
		t.Errorf("the evidence %q does not say why it lacks the last line", evidence)
	}
}

func TestAVerdictIsNotCommittedOverAChange(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change func(*harness, attempt)
		want   spec.State
	}{
		"a cancel": {func(h *harness, a attempt) { must(h.Cancel(h.Context(), a.runID, "cancelled", false)) }, spec.Cancelled},
		"a fact":   {func(h *harness, a attempt) { h.record(a, store.Fact{Failure: &spec.Cause{Code: spec.CauseBadInput}}) }, spec.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			h := newLeader(t, testdb.SQLite(t))
			a := h.start(command)
			h.print(a, "no newline")
			h.exit(a, 0)
			commit := must(h.JudgeOnly(t.Context(), a.id))
			test.change(h, a)
			if err := commit(); err == nil {
				t.Error("the stale verdict was committed")
			}
			h.goRun()
			h.wantEnd(a, test.want)
		})
	}
}

const printedTable = `#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
     1048576        262144     float     sum      -1    52.10   20.13   35.22      0    51.90   20.20   35.36      0
`

func TestAnAttemptThatCannotBeJudgedStillSaysWhereItsFilesAreHeld(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.Clock = clockAhead{h.Clock, time.Hour}
	a, _ := h.printAndLoseLog(printedTable)
	status := wire.AllocationStatus{
		AttemptID: a.id, Done: true,
		Processes: []wire.ProcessStatus{{PID: 1, Exit: &wire.Exit{}}},
		Held:      &spec.HeldFiles{Files: 1, Path: "/held"},
	}
	must(0, h.Report(t.Context(), a.node, wire.Report{Allocations: []wire.AllocationStatus{status}}))
	h.goRun()
	if held := h.wantEnd(a, spec.Failed).HeldFiles; len(held) != 1 || held[0].Node != a.node {
		t.Errorf("got the held files %+v, want those on %s", held, a.node)
	}
}

func TestAJudgementThatWasCutShortIsDoneAgainAndStoresNothingTwice(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		killed := newLeader(t, location)
		a := killed.start(command)
		killed.print(a, printedTable+"step 7 loss 0.25")
		killed.exit(a, 0)
		must(killed.JudgeOnly(t.Context(), a.id))
		must(0, killed.Store.Close())

		h := newLeader(t, location)
		h.goRun()
		run := h.wantEnd(a, spec.Succeeded)
		sweeps := must(store.Get(t.Context(), h.Store, func(r store.Reader) ([]spec.Sweep, error) { return r.CurrentSweeps(run) }))
		if len(sweeps) != 1 || len(sweeps[0].Rows) != 1 {
			t.Errorf("got the sweeps %+v, want one with one row", sweeps)
		}
		series := must(store.Get(t.Context(), h.Store, func(r store.Reader) ([]spec.Series, error) {
			return r.Metrics(store.MetricFilter{RunID: run.ID, Names: []string{spec.SeriesLoss}, Attempt: 1, ToStep: math.MaxInt64, Until: math.MaxInt64, MaxPoints: 10})
		}))
		if len(series) != 1 || len(series[0].Points) != 1 {
			t.Errorf("got the series %+v, want a loss with one point", series)
		}
	})
}

func TestABuiltInRanksTimeoutExplainsEarlierResetsAndLeadsToTheLaggard(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	a := h.start(builtIn, "ranks_per_node: 3")
	h.write(func(tx *store.Tx) error {
		for rank, standstill := range map[string]wire.Standstill{
			"0": {Calls: 5, Last: "all_reduce", Inside: true},
			"1": {Calls: 5, Last: "all_reduce", Inside: true},
			"2": {Calls: 4, Last: "all_reduce"},
		} {
			if err := tx.PutKey(a.id, wire.StandstillKeys+rank, must(json.Marshal(standstill))); err != nil {
				return err
			}
		}
		return nil
	})
	h.record(a,
		store.Fact{Process: 0, Event: &wire.Event{Cause: &spec.Cause{Code: spec.CausePeerUnreachable}}},
		store.Fact{Process: 1, Event: &wire.Event{Cause: &spec.Cause{Code: spec.CauseCollectiveTimeout}}})
	h.exit(a, wire.ExitWithCause, wire.ExitWithCause, 0)
	h.goRun()
	cause := h.wantEnd(a, spec.Failed).Cause
	if cause.Code != spec.CauseCollectiveTimeout || cause.Rank == nil || *cause.Rank != 2 {
		t.Errorf("got %+v, want a collective timeout due to rank 2", cause)
	}
}
