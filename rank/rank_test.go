package rank

import (
	"strings"
	"syscall"
	"testing"

	"ringside/spec"
)

// endless is a sweep that reports rows until it is stopped.
const endless = "kind: bench, bench: {max_bytes: 64K, iters: 50, cycles: 100000}"

func TestProcessesOnTwoNodesRunABenchmark(t *testing.T) {
	ranks := startAll(t, jobsFor(t, "{kind: bench, nodes: 2, ranks_per_node: 2, bench: {min_bytes: 8, max_bytes: 1M, factor: 4}}"))
	for _, p := range ranks {
		p.mustExit(0)
	}
	if rows := strings.Count(ranks[0].read("events"), `{"row":`); rows != 9 || !strings.Contains(ranks[0].read("log"), "Out of bounds values : 0 OK") {
		t.Errorf("%d rows, and the log:\n%s", rows, ranks[0].read("log"))
	}
}

func TestProcessesRunTraining(t *testing.T) {
	ranks := startAll(t, jobsFor(t, "{kind: train, ranks_per_node: 2, train: {model: repeated_mlp, steps: 2}}"))
	for _, p := range ranks {
		p.mustExit(0)
	}
	if events := ranks[0].read("events"); !strings.Contains(events, `"loss"`) {
		t.Errorf("the events are %s", events)
	}
}

func TestSIGTERMEndsARankWithoutACause(t *testing.T) {
	computing := start(t, "cpu", jobsFor(t, "{"+endless+"}")[0])
	computing.await("events", `"row"`)

	jobs := jobsFor(t, "{ranks_per_node: 2, "+endless+"}")
	meeting := start(t, "cpu", jobs[0])
	if _, err := newWorkerSocket(jobs[0].Socket).Await(t.Context(), "world", 1); err != nil {
		t.Fatal(err)
	}

	stuck := start(t, "stuck", jobs[1])
	stuck.await("log", "stuck")
	for _, p := range []*process{computing, meeting, stuck} {
		if err := p.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		p.mustExit(143)
	}
}

func TestSIGTERMDoesNotSilenceARankThatWasFailingAlready(t *testing.T) {
	p := start(t, "late", jobsFor(t, "{"+endless+"}")[0])
	p.await("log", "failing")
	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if cause := p.mustExit(1); cause.Code != spec.CauseGPUECC {
		t.Fatal(cause)
	}
}

func TestRankThatStopsTimesOutEveryOther(t *testing.T) {
	ranks := startAll(t, jobsFor(t, "{nodes: 2, ranks_per_node: 2, comm: {timeout: 3s}, "+endless+"}"))
	ranks[0].await("events", `"row"`)
	if err := ranks[3].Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	codes := map[string]int{}
	for _, p := range ranks[:3] {
		codes[p.mustExit(1).Code]++
	}
	if timeouts := codes[spec.CauseCollectiveTimeout]; timeouts == 0 || timeouts+codes[spec.CausePeerUnreachable] != 3 {
		t.Errorf("the causes are %v", codes)
	}
}

func TestRendezvousNamesTheRanksThatNeverStarted(t *testing.T) {
	cause := start(t, "cpu", jobsFor(t, "{nodes: 4, comm: {timeout: 1s}, "+endless+"}")[0]).mustExit(1)
	if cause.Code != spec.CauseCollectiveTimeout || !strings.Contains(cause.Evidence, "ranks 1-3 never came") {
		t.Fatal(cause)
	}
}

func TestEveryFailureBecomesACauseAndALine(t *testing.T) {
	job := jobsFor(t, "{"+endless+"}")[0]
	cuda := job
	command := job
	outside := job
	cuda.Device = spec.DeviceCUDA
	command.Spec.Kind = spec.KindCommand
	outside.Rank = 1
	for _, c := range []struct {
		backend    string
		job        any
		code, text string
	}{
		{"panic", job, spec.CauseExit, "panic: boom"},
		{"error", job, spec.CauseExit, "no luck"},
		{"cpu", map[string]any{"version": 99, "spec": "of another shape"}, spec.CauseBadInput, "a job of version 99"},
		{"cpu", "text", spec.CauseBadInput, "is not a job"},
		{"cpu", command, spec.CauseBadInput, "of kind bench, train, parity or diagnose"},
		{"cpu", outside, spec.CauseBadInput, "rank 1 of a run with 1"},
		{"cpu", cuda, spec.CauseInvalidDevice, "only on the CPU"},
	} {
		p := start(t, c.backend, c.job)
		if cause := p.mustExit(1); cause.Code != c.code || cause.Advice == "" || !strings.Contains(cause.Evidence, c.text) || !strings.Contains(p.read("log"), c.text) {
			t.Errorf("want %s with %q, got %.200v", c.code, c.text, cause)
		}
	}
}
