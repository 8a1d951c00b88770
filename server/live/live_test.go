package live_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/server/live"
	"ringside/server/nodes"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// job is a run with a world rank on each of the nodes n0, n1 and n2. The test stands in for their workers,
// which are connected to another server than the one that is asked.
type job struct {
	*testing.T
	db        *store.Store
	lifecycle *lifecycle.Manager
	asked     *store.Store
	runID     int64
	attemptID string
}

const worldSize = 3

func nodeOf(rank int) string { return fmt.Sprint("n", rank) }

func open(t *testing.T, location string) *store.Store {
	db := must(store.Open(t.Context(), location))
	t.Cleanup(func() { db.Close() })
	return db
}

func start(t *testing.T, location, keys string) *job {
	discard := slog.New(slog.DiscardHandler)
	j := &job{T: t, db: open(t, location), asked: open(t, location)}
	j.lifecycle = lifecycle.New(lifecycle.Config{Store: j.db, Clock: lifecycle.DatabaseClock{Store: j.db}, Log: discard})
	doc := must(spec.Parse(fmt.Appendf(nil, "{nodes: %d, %s}", worldSize, keys)))
	run := &store.Run{Kind: doc.Spec.Kind, State: spec.Queued, Spec: doc.Spec}
	where := lifecycle.Placement{Device: spec.DeviceCPU}
	for rank := range worldSize {
		hello := wire.Hello{Name: nodeOf(rank), Revision: wire.Revision, Device: spec.DeviceCPU, Slots: 1}
		must(0, nodes.New(j.db, "server", nil, discard).Register(t.Context(), hello))
		where.Allocations = append(where.Allocations, placement.Allocation{Node: nodeOf(rank), Slots: []int{0}})
	}
	must(0, j.db.Write(t.Context(), func(tx *store.Tx) error {
		must(0, tx.AddRun(run))
		return lifecycle.Start(tx, run, where)
	}))
	j.runID = run.ID
	j.attemptID = j.assigned().AttemptID
	return j
}

const command = "kind: command, command: x"

// server has nothing cached, and waits for as long as is given.
func (j *job) server(patience time.Duration) *live.Ranks {
	ranks := live.New(j.asked)
	ranks.SetPatience(patience)
	return ranks
}

func (j *job) run() *store.Run {
	return must(store.Get(j.Context(), j.db, func(r store.Reader) (*store.Run, error) { return r.Run(j.runID) }))
}

func (j *job) assigned() wire.Allocation {
	return must(j.lifecycle.Assignment(j.Context(), "n0")).Allocations[0]
}

func (j *job) send(rank int, age time.Duration, summary wire.NodeSummary) {
	summary.Ranks[0].WorldRank = rank
	summary.Ranks[0].WorldSize = worldSize
	packed := store.PackedSummary{Node: nodeOf(rank), ReceivedAt: j.db.Now().Add(-age), Data: must(wire.Pack(summary))}
	must(0, j.db.WriteOutput(j.Context(), j.runID, func(tx *store.Tx) error { return tx.SaveSummaries(j.attemptID, []store.PackedSummary{packed}) }))
}

func (j *job) sendAll(report wire.RankReport) {
	for rank := range worldSize {
		j.send(rank, 0, only(report))
	}
}

func only(report wire.RankReport) wire.NodeSummary {
	return wire.NodeSummary{Ranks: []wire.RankReport{report}}
}

func standingIn(function string, asked int64) wire.NodeSummary {
	summary := only(wire.RankReport{Stack: 1})
	summary.Stacks = [][]spec.StackFrame{{{File: "train.py", Function: function}}}
	summary.StacksAsked = asked
	return summary
}

func (j *job) end() {
	must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
		attempt := must(tx.Attempt(j.attemptID))
		attempt.Outcome = spec.Cancelled
		attempt.Reason = "cancelled by ada"
		attempt.EndedAt = &tx.Now
		must(0, tx.SaveAttempt(attempt))
		run := must(tx.Run(j.runID))
		run.State = spec.Cancelled
		return tx.SaveRun(run)
	}))
}

func (j *job) wantStacks(stacks spec.Stacks, want string) {
	j.Helper()
	got := ""
	for _, group := range stacks.Stacks {
		got += fmt.Sprint(group.WorldRanks, " ", group.Frames[0].Function, "; ")
	}
	got += fmt.Sprint("missing ", stacks.Missing)
	if got != want {
		j.Errorf("got %s, want %s", got, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

// askAhead leaves an ask that stays recent however slow the test is, and returns its number.
func (j *job) askAhead() int64 {
	asked := int64(j.db.Now().Add(time.Hour))
	must(0, j.db.Write(j.Context(), func(tx *store.Tx) error {
		attempt := must(tx.Attempt(j.attemptID))
		attempt.Asks.Stacks = asked
		return tx.SaveAsks(attempt)
	}))
	return asked
}

func TestARequestForStacksWaitsForEveryNodesAnswer(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		j := start(t, location, command)
		for rank := range worldSize {
			j.send(rank, 0, standingIn("import", 0))
		}
		run := j.run()
		var asking sync.WaitGroup
		defer asking.Wait()
		asking.Go(func() {
			j.wantStacks(must(j.server(testenv.Patience).Stacks(t.Context(), run)), "[1] load; [0 2] step; missing []")
		})
		testenv.Eventually(t, "the nodes are asked", func() bool { return j.assigned().Asks.Stacks > 0 })
		for rank, function := range []string{"step", "load", "step"} {
			j.send(rank, 0, standingIn(function, j.assigned().Asks.Stacks))
		}
	})
}

func TestTheStacksOfAHangNeedNoAsk(t *testing.T) {
	t.Parallel()
	j := start(t, testdb.SQLite(t), command)
	for rank := range worldSize {
		j.send(rank, -time.Hour, standingIn("wait", 0)) // It stays fresh however slow the test is.
	}
	run := j.run()
	run.Warnings = []spec.Cause{{Code: spec.CauseHang}}
	j.wantStacks(must(j.server(0).Stacks(t.Context(), run)), "[0 1 2] wait; missing []")
	if asks := j.assigned().Asks; asks.Stacks != 0 {
		t.Errorf("the nodes were asked: %+v", asks)
	}
}

func TestARequestJoinsARecentAskAndAnOlderStackIsMissingUntilTheRunHasEnded(t *testing.T) {
	t.Parallel()
	j := start(t, testdb.SQLite(t), command)
	asked := j.askAhead()
	j.send(0, 0, standingIn("wait", asked))
	j.send(1, 0, standingIn("load", asked-1))
	server := j.server(0)
	j.wantStacks(must(server.Stacks(t.Context(), j.run())), "[0] wait; missing [1 2]")
	if last := j.assigned().Asks.Stacks; last != asked {
		t.Errorf("the nodes have the ask %d, want still %d", last, asked)
	}
	j.end()
	j.wantStacks(must(server.Stacks(t.Context(), j.run())), "[0] wait; [1] load; missing [2]")
}

func TestARunThatCannotAnswerSaysWhy(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		keys            string
		prepare         func(*job)
		stacks, profile string
	}{
		"built in":  {"kind: bench", func(*job) {}, "of kind bench", "of kind bench"},
		"no probe":  {command + ", probe: false", func(*job) {}, "has probe: false", "has probe: false"},
		"no Python": {command, func(*job) {}, "none of its processes is seen to train", "seen to train with PyTorch"},
		"no steps":  {command, func(j *job) { j.sendAll(wire.RankReport{}) }, "has given no stack", "no optimizer step yet"},
		"ended":     {command, (*job).end, "left no stacks", "is cancelled"},
	} {
		t.Run(name, func(t *testing.T) {
			j := start(t, testdb.SQLite(t), test.keys)
			test.prepare(j)
			_, err := j.server(0).Stacks(t.Context(), j.run())
			wantError(t, err, test.stacks)
			_, err = j.server(0).StartProfile(t.Context(), j.run(), spec.ProfileRequest{})
			wantError(t, err, test.profile)
		})
	}
}

func TestAProfileIsAskedForAwaitedAndFollowedByTheNext(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		j := start(t, location, command)
		j.sendAll(wire.RankReport{Step: 5})
		server := j.server(0)
		ask := func(steps int, ranks ...int) (spec.Profile, error) {
			return server.StartProfile(t.Context(), j.run(), spec.ProfileRequest{Steps: steps, WorldRanks: ranks})
		}
		_, err := ask(2, 3)
		wantError(t, err, "they go from 0 to 2")

		first := must(ask(2, 2, 1, 2))
		if got, want := fmt.Sprint(*j.assigned().Asks.Profile), "{1 2 [1 2] profiles/1-1}"; got != want {
			t.Fatalf("the nodes are asked %s, want %s", got, want)
		}
		if again := must(ask(2, 1, 2)); again.ID != first.ID {
			t.Errorf("the same request gives profile %s, want %s", again.ID, first.ID)
		}
		_, err = ask(9)
		wantError(t, err, "still recording profile 1-1")

		j.send(1, 0, only(wire.RankReport{Step: 8, Profile: &wire.ProfileProgress{Number: 1, Artifact: "trace"}}))
		if must(j.server(0).AwaitProfile(t.Context(), j.run(), first.ID, 0)).Done {
			t.Error("it is done with one trace of two")
		}
		j.send(2, 0, only(wire.RankReport{Step: 8, Profile: &wire.ProfileProgress{Number: 1, Error: "full"}}))
		done := must(server.AwaitProfile(t.Context(), j.run(), first.ID, testenv.Patience))
		if got, want := fmt.Sprint(done.Done, done.Traces), "true [{1 trace } {2  full}]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}

		second := must(ask(0, 1))
		if second.ID != "1-2" || second.Done || second.Steps != spec.DefaultProfileSteps {
			t.Errorf("got %+v, want profile 1-2 of the default steps, under way", second)
		}
		_, err = server.AwaitProfile(t.Context(), j.run(), first.ID, 0)
		wantError(t, err, "under profiles/1-1/")
		_, err = server.AwaitProfile(t.Context(), j.run(), "1-3", 0)
		wantError(t, err, "does not exist")

		j.end()
		ended := must(server.AwaitProfile(t.Context(), j.run(), second.ID, testenv.Patience))
		if !ended.Done || !strings.Contains(ended.Traces[0].Error, "cancelled by ada") {
			t.Errorf("got %+v, want a trace that failed for the run's end", ended)
		}
	})
}

func TestAProfileDoesNotWaitForAProfilerThatIsOff(t *testing.T) {
	t.Parallel()
	j := start(t, testdb.SQLite(t), command)
	summary := only(wire.RankReport{Step: 5})
	summary.Off = map[string]string{"profiler": "ImportError"}
	j.send(0, 0, summary)
	profile := must(j.server(0).StartProfile(t.Context(), j.run(), spec.ProfileRequest{}))
	if !profile.Done || !strings.Contains(profile.Traces[0].Error, "ImportError") {
		t.Errorf("got %+v, want a trace that failed with the profiler's error", profile)
	}
}

func TestAProfileIsByDefaultOfTheFirstRankThatStepsAndOfTheStraggler(t *testing.T) {
	t.Parallel()
	j := start(t, testdb.SQLite(t), command)
	j.sendAll(wire.RankReport{Step: 5})
	j.send(0, 0, only(wire.RankReport{}))
	run := j.run()
	run.Warnings = []spec.Cause{{Code: spec.CauseStraggler, WorldRank: new(2), Attempt: 1}}
	must(j.server(0).StartProfile(t.Context(), run, spec.ProfileRequest{}))
	if got := fmt.Sprint(j.assigned().Asks.Profile.WorldRanks); got != "[1 2]" {
		t.Errorf("the ranks %s are asked, want [1 2]", got)
	}
}

func TestRankTimesSayWhereEachRankIsAndWhatItDoes(t *testing.T) {
	t.Parallel()
	j := start(t, testdb.SQLite(t), command)
	posted := spec.RankTimes{Ranks: []spec.RankTime{{WorldRank: 7}}}
	want := func(want string) {
		t.Helper()
		var times spec.RankTimes
		must(0, json.Unmarshal(must(j.server(0).Times(t.Context(), j.run(), func() (spec.RankTimes, error) { return posted, nil })), &times))
		got := ""
		for _, rank := range times.Ranks {
			got += fmt.Sprintf("%d %s %v %s %v; ", rank.WorldRank, rank.Node, rank.WorkingSeconds, rank.Activity, rank.StillSeconds)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	j.send(0, 0, only(wire.RankReport{StillSeconds: 9.1, Waiting: true}))
	want("7  0  0; ")
	posted.Ranks = nil
	want("0 n0 0 waiting 9.1; ")
	j.send(1, 0, only(wire.RankReport{Pace: &wire.Pace{Steps: 5, StepTime: 0.75, CommWait: 0.25}}))
	want("1 n1 0.5  0; 0 n0 0 waiting 9.1; ")
}
