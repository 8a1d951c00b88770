package lifecycle_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const checkedRanks = "ranks_per_node: 2, expect: [metric: {name: loss, max: 2}]"

// releasedWorker sends raw bytes, for the server to parse.
type releasedWorker struct {
	*harness
	attempt attempt
	raw     *ingest.Raw
	next    map[wire.Position]int64
}

func (h *harness) releasedWorker(a attempt, quota int64) *releasedWorker {
	return &releasedWorker{h, a, ingest.New(h.Store, quota, discard).Raw(a.node), map[wire.Position]int64{}}
}

// send writes text to a stream, after a gap of so many bytes.
func (w *releasedWorker) send(process int, stream wire.Stream, gap int64, text string) {
	key := wire.Position{AttemptID: w.attempt.id, Process: process, Stream: stream}
	output := wire.Output{Position: key, Data: []byte(text)}
	output.Offset = w.next[key] + gap
	w.next[key] = output.Offset + int64(len(text))
	must(w.raw.Output(w.Context(), []wire.Output{output}))
}

func (w *releasedWorker) verdict() string {
	w.exit(w.attempt, 0, 0)
	check := w.await(w.attempt, "its end", func(run *store.Run) bool { return run.State.Ended() }).Checks[0]
	return fmt.Sprint(check.Passed, " ", check.Detail)
}

func TestACheckSeesARankWhoseValuesTheQuotaDropped(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newLeader(t, location)
		h.goRun()
		a := h.start(command, checkedRanks)
		worker := h.releasedWorker(a, 200)
		for step := range 10 {
			worker.send(0, wire.StreamMetrics, 0, `{"loss": 1}`+"\n")
			if step == 4 {
				worker.send(1, wire.StreamMetrics, 0, `{"step": 5, "loss": 5}`+"\n")
			}
		}
		filter := store.MetricFilter{RunID: a.runID, Rank: new(1), ToStep: math.MaxInt64, Until: math.MaxInt64}
		if kept := must(h.Store.RankValues(t.Context(), filter)); len(kept) != 0 {
			t.Fatalf("the quota has kept %v of rank 1, want nothing", kept)
		}
		if got, want := worker.verdict(), "false 5 at step 5 on rank 1, the worst of 2 ranks"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestACheckFailsIfARanksLastValueMayBeInAGap(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	const record = `{"step": 2, "loss": 1}` + "\n"
	const line = "step 1 loss 1\n"
	for _, c := range []struct{ rank0, before, after, records, want string }{
		{line, line, "done\n", "", "false nothing to measure: rank 1's last loss"},
		{line, "starting\n", "done\n", "", "false nothing to measure: process 1's last loss"},
		{line, "step 1 loss 9\n", "step 2 loss 1\n", "", "true"},
		{line, "step 1 loss 9\n", "done\n", record, "true"},
		{"starting\n", "starting\n", "done\n", "", "true"}, // no rank prints it
	} {
		worker := h.releasedWorker(h.start(command, checkedRanks), store.DefaultRunLogQuota)
		worker.send(0, wire.StreamMetrics, 0, record)
		worker.send(0, wire.StreamLog, 0, c.rank0)
		worker.send(1, wire.StreamMetrics, 0, c.records)
		worker.send(1, wire.StreamLog, 0, c.before)
		worker.send(1, wire.StreamLog, 1000, "torn\n"+c.after)
		if got := worker.verdict(); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAPostedNaNGivesAWarningOrEndsTheRun(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	nan := []spec.Point{{Step: 3, Value: spec.Float(math.NaN())}}
	post := func(a attempt, ranks ...int) {
		var list []spec.Series
		for _, rank := range ranks {
			list = append(list, spec.Series{Name: spec.SeriesLoss, Rank: &rank, Points: nan})
		}
		must(0, ingest.New(h.Store, store.DefaultRunLogQuota, discard).Metrics(t.Context(), a.runID, list))
	}
	warned := h.start(command, "ranks_per_node: 2")
	post(warned, 0, 1)
	if warning := h.await(warned, "a warning", hasWarnings(1)).Warnings[0]; warning.WorldRank != nil {
		t.Errorf("the warning names rank %d, want nobody, since both had the NaN", *warning.WorldRank)
	}
	ended := h.start(command, "ranks_per_node: 2, on_nonfinite: fail")
	post(ended, 1)
	h.await(ended, "its stop", func(run *store.Run) bool { return run.State == spec.Stopping })
}

func TestACheckSeesARankThatPrintedItsNameAtOnlyOneStep(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	worker := h.releasedWorker(h.start(command, "ranks_per_node: 2, expect: [metric: {name: drift, max: 2}]"), store.DefaultRunLogQuota)
	worker.send(0, wire.StreamLog, 0, "step 1 drift: 1.5\nstep 2 drift: 1.25\n")
	worker.send(1, wire.StreamLog, 0, "step 2 drift: 5.5\n")
	if got, want := worker.verdict(), "false 5.5 at step 2 on rank 1, the worst of 2 ranks"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANaNPostedToAQueuedRunGivesAWarningOrEndsIt(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	queueAndPost := func(keys string) attempt {
		run := &store.Run{Kind: spec.KindCommand, State: spec.Queued, Spec: must(spec.Parse([]byte("{" + command + keys + "}"))).Spec}
		h.write(func(tx *store.Tx) error { return tx.AddRun(run) })
		nan := spec.Series{Name: spec.SeriesLoss, Points: []spec.Point{{Step: 3, Value: spec.Float(math.NaN())}}}
		must(0, ingest.New(h.Store, store.DefaultRunLogQuota, discard).Metrics(t.Context(), run.ID, []spec.Series{nan}))
		return attempt{runID: run.ID}
	}
	if warnings := h.run(queueAndPost("")).Warnings; len(warnings) != 1 || warnings[0].Code != spec.CauseNonfiniteLoss {
		t.Fatalf("got the warnings %+v, want a NaN", warnings)
	}
	ended := queueAndPost(", on_nonfinite: fail")
	must(0, h.registry.Register(t.Context(), wire.Hello{Name: "n", Device: spec.DeviceCPU, Slots: 1}))
	h.write(func(tx *store.Tx) error {
		where := lifecycle.Placement{Device: spec.DeviceCPU, Allocations: []placement.Allocation{{Node: "n", Slots: []int{0}}}}
		return lifecycle.Start(tx, must(tx.Run(ended.runID)), where)
	})
	h.await(ended, "its stop", func(run *store.Run) bool { return run.State == spec.Stopping })
}

func TestACheckSeesWhatARankPrintedAfterItsBestSourceStopped(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	for printed, want := range map[string]string{"step 9 loss 5\n": "false 5 at step 9", "step 8 loss 5\n": "true 1 at step 8"} {
		worker := h.releasedWorker(h.start(command, checkedRanks), store.DefaultRunLogQuota)
		worker.send(0, wire.StreamLogged, 0, `{"source": "tensorboard", "step": 8, "values": {"loss": 1}}`+"\n")
		worker.send(0, wire.StreamLog, 0, "step 7 loss 1\n"+printed)
		if got := worker.verdict(); !strings.HasPrefix(got, want) {
			t.Errorf("after %q: got %q, want %q", printed, got, want)
		}
	}
}

func TestACheckJudgesWhatTheProbeMeasuredOnEachRank(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newLeader(t, location)
		h.goRun()
		for _, c := range []struct {
			quota            int64
			lastOfRank1      int
			recorded, wanted string
		}{
			{store.DefaultRunLogQuota, 9, "", "false 9 at step 3 on rank 1, as the probe measured it, the worst of 2 ranks"},
			{store.DefaultRunLogQuota, 2, "", "true 2 at step 3 on rank 1"},
			{store.DefaultRunLogQuota, 9, `{"step_time": 1}` + "\n", "true 1 at step 1 on rank 0"},
			{300, 9, "", "false nothing to measure: some rank's last step_time"},
		} {
			worker := h.releasedWorker(h.start(command, "ranks_per_node: 2, expect: [metric: {name: step_time, max: 2}]"), c.quota)
			measure := func(rank, step, seconds int) {
				const line = `{"world_rank": %d, "steps": [%d], "own": {"step_time": [%d]}}` + "\n"
				worker.send(rank, wire.StreamProbe, 0, fmt.Sprintf(line, rank, step, seconds))
			}
			measure(1, 2, 1)
			for step := 2; step < 20; step++ {
				measure(0, step, 1)
				if step == 10 {
					measure(1, 3, c.lastOfRank1)
				}
			}
			worker.send(0, wire.StreamMetrics, 0, c.recorded)
			if got := worker.verdict(); !strings.HasPrefix(got, c.wanted) {
				t.Errorf("%+v: got %q", c, got)
			}
		}
	})
}

func TestACheckJudgesEveryValueOfTheLastStep(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	for _, outlier := range []int{1, 9} {
		worker := h.releasedWorker(h.start(command, "expect: [metric: {name: a, min: 4, max: 6}]"), store.DefaultRunLogQuota)
		for _, value := range []int{5, outlier, 5} {
			worker.send(0, wire.StreamMetrics, 0, fmt.Sprintf(`{"step": 1, "a": %d}`+"\n", value))
		}
		if got, want := worker.verdict(), fmt.Sprintf("false %d at step 1", outlier); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPostToAnEndedRunDeletesNoPrintedPoint(t *testing.T) {
	t.Parallel()
	h := newLeader(t, testdb.SQLite(t))
	h.goRun()
	a := h.start(command, checkedRanks)
	worker := h.releasedWorker(a, store.DefaultRunLogQuota)
	worker.send(0, wire.StreamLog, 0, "step 1 loss 2\n")
	worker.verdict()
	posted := spec.Series{Name: spec.SeriesLoss, Points: []spec.Point{{Step: 2, Value: 1}}}
	must(0, ingest.New(h.Store, store.DefaultRunLogQuota, discard).Metrics(t.Context(), a.runID, []spec.Series{posted}))
	filter := store.MetricFilter{RunID: a.runID, ToStep: math.MaxInt64, Until: math.MaxInt64}
	list := must(store.Get(t.Context(), h.Store, func(r store.Reader) ([]spec.Series, error) { return r.Metrics(filter) }))
	if got, want := fmt.Sprint(list[0].Points), "[{1 2} {2 1}]"; got != want {
		t.Errorf("the loss is %s, want %s", got, want)
	}
}
