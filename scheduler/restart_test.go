package scheduler

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/server/ingest"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// wantOn runs a cycle, and compares the nodes of a run in rank order. It reports the run's ranks as running.
func (h *harness) wantOn(id int64, want string) {
	h.Helper()
	h.cycleThroughTests()
	if run := h.run(id); run.State != spec.Starting && run.State != spec.Running {
		h.Fatalf("run %d is %s (%s), want it on %s", id, run.State, run.Reason, want)
	}
	var nodes []string
	for _, allocation := range h.allocations(id) {
		nodes = append(nodes, allocation.Node)
		h.report(allocation.Node, wire.AllocationStatus{AttemptID: allocation.AttemptID, Processes: []wire.ProcessStatus{{ID: allocation.Place, PID: 1}}})
	}
	if got := strings.Join(nodes, " "); got != want {
		h.Fatalf("run %d is on %s, want %s", id, got, want)
	}
}

// wantRun runs a cycle, and compares a run's state and a part of its reason.
func (h *harness) wantRun(id int64, state spec.State, reason string) {
	h.Helper()
	h.explainedAt = time.Time{}
	must(h.cycle(h.Context()))
	if run := h.run(id); run.State != state || !strings.Contains(run.Reason, reason) {
		h.Fatalf("run %d is %s (%s), want %s (%s)", id, run.State, run.Reason, state, reason)
	}
}

// print ships all of a process's log.
func (h *harness) print(node, attemptID string, process int, text string) {
	output := wire.Output{Position: wire.Position{AttemptID: attemptID, Process: process, Stream: wire.StreamLog}, Data: []byte(text)}
	must(ingest.New(h.Store, store.DefaultRunLogQuota, slog.New(slog.DiscardHandler)).Raw(node).Output(h.Context(), []wire.Output{output}))
}

// crash has the rank at a place print a log and end. The run's other ranks are stopped.
func (h *harness) crash(id int64, place int, exit wire.Exit, log string) {
	allocation := h.allocations(id)[place]
	if log != "" {
		h.print(allocation.Node, allocation.AttemptID, place, log)
	}
	h.end(allocation.Node, exit, nil)
	h.obey(id)
}

// obey ends what is left of an attempt that has been told to stop, and waits for its verdict.
func (h *harness) obey(id int64) {
	for _, allocation := range h.allocations(id) {
		if allocation.State == store.AllocationActive {
			h.end(allocation.Node, wire.Exit{Code: 143, Stopped: true}, nil)
		}
	}
	h.awaitVerdicts()
}

var (
	killed = wire.Exit{Code: 137, Signal: "SIGKILL"}
	raised = wire.Exit{Code: 1}
)

func traceback(line int, message string) string {
	return fmt.Sprintf("Traceback (most recent call last):\n  File \"/work/train.py\", line %d, in main\n    step()\n%s\n", line, message)
}

func TestARestartReplacesOnlyTheCulpritAndTakesTheLongestForgivenNode(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 4)
	h.submit("bob", "nodes: 3, max_restarts: 9")
	h.wantOn(1, "n1 n2 n3")
	h.crash(1, 0, killed, "step 10 loss 1.0\n")
	h.wantOn(1, "n4 n2 n3")
	h.crash(1, 1, killed, "step 20 loss 1.0\n")
	h.wantOn(1, "n4 n1 n3")
	h.crash(1, 0, killed, "step 30 loss 1.0\n")
	h.wantOn(1, "n2 n1 n3")
}

func TestOnlyFailuresWithoutProgressBackOff(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 1)
		h.submit("bob", "max_restarts: 9")
		h.wantOn(1, "n1")
		for i, attempt := range []struct {
			log   string
			pause time.Duration
		}{{"", 0}, {"", time.Second}, {"step 5 loss 1.0\n", 0}, {"step 5 loss 1.0\n", time.Second}, {"", 2 * time.Second}} {
			h.crash(1, 0, raised, attempt.log)
			want := fmt.Sprintf("restart %d of 9: ", i+1)
			if attempt.pause > 0 {
				want = fmt.Sprintf("restart %d of 9, after %v: ", i+1, attempt.pause)
			}
			if reason := h.run(1).Reason; !strings.HasPrefix(reason, want) {
				t.Fatalf("got %q, want %q", reason, want)
			}
			h.clock.advance(attempt.pause)
			h.wantOn(1, "n1")
		}
	})
}

func TestLostNodesCostNoBackOff(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 4)
	h.clock.advance(-time.Hour)
	h.submit("bob", "max_restarts: 9")
	for _, node := range []string{"n1", "n2", "n3"} {
		h.wantOn(1, node)
		h.lose(node)
		h.awaitVerdicts()
	}
	h.wantOn(1, "n4")
}

func TestNothingQueuedTakesTheNodesOrTheSpareOfARestart(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		h := newCluster(t, location, 3)
		h.submit("bob", "nodes: 3, max_restarts: 1")
		h.wantOn(1, "n1 n2 n3")
		h.submit("ada", "priority: 9")
		h.lose("n1")
		h.end("n2", wire.Exit{Stopped: true}, nil)
		h.wantRun(2, spec.Queued, "1 is kept for a run that restarts (n2: run 1)")
		h.obey(1)
		h.wantRun(1, spec.Queued, "it keeps 2 nodes for its restart")

		h.view = view{} // as under a new leader
		h.clock.advance(5 * time.Minute)
		h.wantRun(2, spec.Queued, "2 are kept for runs that restart")
		h.join("n4", 1)
		h.wantOn(1, "n4 n2 n3")
	})
}

func TestASpareIsKeptWhileTheFailedAttemptStops(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 4)
	h.submit("bob", "nodes: 2, max_restarts: 1")
	h.wantOn(1, "n1 n2")
	h.end("n1", killed, nil)
	h.submit("ada", "priority: 9")
	h.submit("ada", "priority: 9")
	h.wantOn(2, "n4")
	h.wantRun(3, spec.Queued, "2 are kept for runs that restart")
	h.obey(1)
	h.wantOn(1, "n3 n2")
}

func TestAHoldEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys string
		end  func(*harness)
	}{
		"in time": {"", func(h *harness) {
			if wait := must(h.cycle(h.Context())); wait > 10*time.Minute {
				h.Errorf("the scheduler would sleep for %v, past the end of the hold", wait)
			}
			h.clock.advance(10 * time.Minute)
		}},
		"by a cancel":   {"", func(h *harness) { must(h.Lifecycle.Cancel(h.Context(), 1, "cancelled", false)) }},
		"by preemption": {"preemptible: true", func(h *harness) { must(h.cycle(h.Context())) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newCluster(t, testdb.SQLite(t), 2)
			h.submit("bob", "nodes: 2, max_restarts: 1, %s", c.keys)
			h.wantOn(1, "n1 n2")
			h.lose("n1")
			h.obey(1)
			h.submit("ada", "priority: 0")
			h.wantRun(2, spec.Queued, "kept for a run that restarts")
			h.submit("ada", "priority: 1")
			c.end(h)
			h.wantOn(3, "n2")
		})
	}
}

func TestACrashLoopGivesUpItsNodes(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.submit("bob", "nodes: 2, max_restarts: 100")
	h.wantOn(1, "n1 n2")
	h.submit("ada", "priority: 1")
	for range 7 {
		h.crash(1, 0, raised, "")
		if h.run(1).Retry.Streak > 1 {
			h.wantRun(2, spec.Queued, "")
		}
		h.clock.advance(33 * time.Second)
		h.wantOn(1, "n1 n2")
	}
	h.crash(1, 0, raised, "")
	h.wantOn(2, "n1")
}

func TestRestartOnFaultsEndsOnlyARunWhoseOwnErrorRepeats(t *testing.T) {
	t.Parallel()
	const step = "step 40 loss 1.0\n"
	same := step + traceback(7, "KeyError: 'label'")
	for name, c := range map[string]struct {
		keys  string
		nodes int
		exit  wire.Exit
		logs  []string // of each attempt
		end   string   // a part of the last reason; empty if the run restarts
	}{
		"on another node":    {"faults", 2, raised, []string{same, same}, "the same error repeated at the same point (step 40) in 2 attempts, on n1 and n2"},
		"with no other node": {"faults", 1, raised, []string{same, same, same}, "in 3 attempts, on n1, and there is no other node to try"},
		"with other details": {"faults", 2, raised, []string{
			traceback(7, "RuntimeError: worker (pid 411) on n1 left <Batch at 0x7f3a> in /tmp/tmpxk_qw/a"),
			traceback(7, "RuntimeError: worker (pid 9) on n2 left <Batch at 0x55ee> in /tmp/tmpzzvb/b"),
		}, "not restarted again"},
		"a segfault":          {"faults", 2, wire.Exit{Code: 139, Signal: "SIGSEGV"}, []string{step, step}, "not restarted again"},
		"at a later step":     {"faults", 2, raised, []string{same, "step 41 loss 1.0\n" + traceback(7, "KeyError: 'label'")}, ""},
		"at another line":     {"faults", 2, raised, []string{same, step + traceback(8, "KeyError: 'label'")}, ""},
		"another error":       {"faults", 2, raised, []string{same, step + traceback(7, "KeyError: 'image'")}, ""},
		"a step in its words": {"faults", 2, raised, []string{traceback(7, "OSError: at step 1"), traceback(7, "OSError: at step 2")}, ""},
		"a kill":              {"faults", 2, killed, []string{step, step, step}, ""},
		"by default":          {"any", 2, raised, []string{same, same, same}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newCluster(t, testdb.SQLite(t), c.nodes)
			h.submit("bob", "max_restarts: 9, restart_on: %s", c.keys)
			for i, log := range c.logs {
				h.clock.advance(time.Minute)
				h.wantOn(1, fmt.Sprint("n", 1+i%c.nodes))
				h.crash(1, 0, c.exit, log)
			}
			run := h.run(1)
			if ended := run.State == spec.Failed; ended != (c.end != "") || !strings.Contains(run.Reason, c.end) {
				t.Errorf("the run is %s (%s), want the end %q", run.State, run.Reason, c.end)
			}
		})
	}
}

// straggle has a built-in run's first rank warn of a slow one, and waits until the run has taken that in.
func (h *harness) straggle(id int64, rank int) {
	event := &wire.Event{Warning: &spec.Cause{Code: spec.CauseStraggler, Rank: &rank, Evidence: "the others wait"}}
	first := h.allocations(id)[0]
	must(0, h.Store.WriteOutput(h.Context(), id, func(tx *store.Tx) error { return tx.RecordFact(store.Fact{AttemptID: first.AttemptID, Event: event}) }))
	h.report(first.Node, wire.AllocationStatus{AttemptID: first.AttemptID}) // which applies the facts
}

func (h *harness) submitTraining(user, keys string) {
	doc := must(spec.Parse([]byte("{kind: train, train: {model: repeated_mlp}, " + keys + "}")))
	must(h.Submit(h.Context(), user, doc, ""))
}

func TestAStragglerIsReplacedByASpareUntilSlownessFollowsTheRank(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 2)
	h.submitTraining("bob", "nodes: 2, on_straggler: replace")
	h.wantOn(1, "n1 n2")
	h.straggle(1, 0)
	h.wantRun(1, spec.Running, "")

	h.join("n3", 1)
	h.wantRun(1, spec.Stopping, "straggler on rank 0 (n1)")
	h.submit("ada", "priority: 9, hosts: [n3]")
	h.wantRun(2, spec.Queued, "kept for a run that restarts")
	h.obey(1)
	h.wantOn(1, "n3 n2")

	h.straggle(1, 0)
	h.join("n4", 1)
	h.wantRun(1, spec.Running, "")
	run := h.run(1)
	if !slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return strings.Contains(w.Evidence, "followed the rank from n1 to n3") }) {
		t.Errorf("no warning says why the node stays: %+v", run.Warnings)
	}
	if run.Retry.Restarts != 0 {
		t.Errorf("the run spent %d restarts, want none", run.Retry.Restarts)
	}
}

func TestANodeThatWasSlowIsNoSpare(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 3)
	h.submitTraining("bob", "nodes: 2, on_straggler: replace")
	h.wantOn(1, "n1 n2")
	h.straggle(1, 0)
	h.wantRun(1, spec.Stopping, "")
	h.obey(1)
	h.wantOn(1, "n3 n2")
	h.straggle(1, 1)
	h.wantRun(1, spec.Running, "")
	h.join("n4", 1)
	h.wantRun(1, spec.Stopping, "straggler on rank 1 (n2)")
}

func TestAStragglerStaysByDefaultAndOnceItsVerdictIsOld(t *testing.T) {
	t.Parallel()
	h := newCluster(t, testdb.SQLite(t), 4)
	h.submitTraining("bob", "nodes: 2")
	h.submitTraining("bob", "nodes: 2, on_straggler: replace")
	h.wantOn(1, "n1 n2")
	h.wantOn(2, "n3 n4")
	h.straggle(2, 0)
	h.clock.advance(11 * time.Minute)
	h.join("n5", 1)
	h.wantRun(2, spec.Running, "")
	h.clock.advance(-11 * time.Minute)
	must(h.Lifecycle.Cancel(t.Context(), 2, "cancelled", false))
	h.straggle(1, 0)
	h.wantRun(1, spec.Running, "")
}
