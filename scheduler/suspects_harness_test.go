package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// suspectsCluster plays the workers of nodes n1, n2 and so on, for runs that fail and the diagnoses that follow.
type suspectsCluster struct{ *harness }

func newSuspectsCluster(t *testing.T, nodes, slots int) suspectsCluster {
	return newSuspectsClusterOn(t, testdb.SQLite(t), nodes, slots)
}

func newSuspectsClusterOn(t *testing.T, location string, nodes, slots int) suspectsCluster {
	c := suspectsCluster{newHarness(t, location)}
	c.clock.advance(20 * time.Second) // so that short back-offs are over at once
	for i := range nodes {
		c.join(fmt.Sprint("n", i+1), slots)
	}
	return c
}

func readStore[T any](c suspectsCluster, read func(store.Reader) (T, error)) T {
	return must(store.Get(c.Context(), c.Store, read))
}

// start submits a command and runs a cycle.
func (c suspectsCluster) start(command, keys string) int64 {
	doc := must(spec.Parse(fmt.Appendf(nil, "{kind: command, command: %q, %s}", command, keys)))
	id := must(store.ParseRunID(must(c.Submit(c.Context(), "ada", doc, "")).ID))
	must(c.cycle(c.Context()))
	return id
}

func (c suspectsCluster) node(name string) *store.Node {
	return readStore(c, func(r store.Reader) (*store.Node, error) { return r.Node(name) })
}

func (c suspectsCluster) blames(node string) []spec.Blame {
	return readStore(c, func(r store.Reader) ([]spec.Blame, error) { return r.NodeBlames(node, 100, c.Store.Now()) })
}

// nodesOf is nil for a run that is queued.
func (c suspectsCluster) nodesOf(id int64) (names []string) {
	if c.run(id).State == spec.Queued {
		return nil
	}
	for _, allocation := range c.allocations(id) {
		names = append(names, allocation.Node)
	}
	slices.Sort(names)
	return names
}

func (c suspectsCluster) wantOn(id int64, nodes ...string) {
	c.Helper()
	if got := c.nodesOf(id); !slices.Equal(got, nodes) {
		c.Fatalf("run %d is on %v, want %v: %s", id, got, nodes, c.run(id).Reason)
	}
}

// reportAll has each node of a run report its processes, with the exit that exitOn gives, if any.
func (c suspectsCluster) reportAll(id int64, exitOn func(node string) *wire.Exit) {
	for _, own := range c.allocations(id) {
		exit := exitOn(own.Node)
		status := wire.AllocationStatus{AttemptID: own.AttemptID, Done: exit != nil}
		for _, p := range readStore(c, func(r store.Reader) ([]store.Process, error) { return r.AllocationProcesses(own) }) {
			status.Processes = append(status.Processes, wire.ProcessStatus{ID: p.Number, PID: 1, Exit: exit})
		}
		c.report(own.Node, status)
	}
}

// end ends a run's attempt, and runs the cycle that follows its verdict.
func (c suspectsCluster) end(id int64, exitOn func(node string) *wire.Exit) {
	c.reportAll(id, exitOn)
	c.awaitVerdicts()
	must(c.cycle(c.Context()))
}

func (c suspectsCluster) succeed(id int64) {
	c.end(id, func(string) *wire.Exit { return &wire.Exit{} })
}

// crash has a run's rank on one node exit with an error.
func (c suspectsCluster) crash(id int64, culprit string) {
	c.end(id, func(node string) *wire.Exit {
		if node == culprit {
			return &wire.Exit{Code: 1}
		}
		return &wire.Exit{Code: 143, Stopped: true}
	})
}

// failWith ends a run's attempt for a verdict.
func (c suspectsCluster) failWith(id int64, cause spec.Cause) {
	must(0, c.Lifecycle.FailAttempt(c.Context(), c.allocations(id)[0].AttemptID, cause))
	c.end(id, func(string) *wire.Exit { return &wire.Exit{Code: 143, Stopped: true} })
}

// diagnosisOf is the run that tests a node.
func (c suspectsCluster) diagnosisOf(node string) int64 {
	c.Helper()
	test := c.node(node).Test
	if test == nil || test.Diagnosis == 0 {
		c.Fatalf("%s is not being diagnosed, and its blames are %+v", node, c.blames(node))
	}
	return test.Diagnosis
}

// answer ends a node's diagnosis, which finds the given nodes wrong and no others.
func (c suspectsCluster) answer(node string, wrong ...string) {
	c.Helper()
	c.answerWith(node, spec.VerdictWrong, wrong...)
}

func (c suspectsCluster) answerWith(node string, verdict spec.Verdict, faulty ...string) {
	c.Helper()
	c.answerRun(c.diagnosisOf(node), verdict, faulty...)
}

// answerRun ends a diagnosis, which gives the faulty nodes a verdict and passes the rest.
func (c suspectsCluster) answerRun(id int64, verdict spec.Verdict, faulty ...string) {
	c.recordDiagnosis(c.allocations(id), verdict, faulty...)
	c.succeed(id)
}

// recordDiagnosis stores a diagnosis's result as ingest does.
func (c suspectsCluster) recordDiagnosis(allocations []store.Allocation, verdict spec.Verdict, faulty ...string) {
	var part wire.DiagnosisPart
	for _, allocation := range allocations {
		found := spec.NodeVerdict{Name: allocation.Node, Verdict: spec.VerdictPassed}
		if slices.Contains(faulty, allocation.Node) {
			found = spec.NodeVerdict{Name: allocation.Node, Verdict: verdict}
		}
		part.Nodes = append(part.Nodes, found)
	}
	c.write(func(tx *store.Tx) error {
		return tx.RecordFact(store.Fact{AttemptID: allocations[0].AttemptID, Event: &wire.Event{Diagnosis: &part}})
	})
}

// cycleThroughTests runs a cycle. If that starts diagnoses, it ends them undecided and runs another.
func (h *harness) cycleThroughTests() {
	must(h.cycle(h.Context()))
	for _, run := range h.runs(spec.Starting) {
		if run.UserName == TimerUser {
			suspectsCluster{h}.succeed(run.ID)
		}
	}
}

// passTests lets every node that is being tested pass.
func (c suspectsCluster) passTests() {
	for _, node := range readStore(c, store.Reader.Nodes) {
		if c.node(node.Name).Test != nil {
			c.answer(node.Name)
		}
	}
}

// play runs a command of one rank to its end. It crashes wherever fails says, and every diagnosis passes.
func (c suspectsCluster) play(command string, fails func(node string, attempt int) bool) int64 {
	id := c.start(command, "max_restarts: 2")
	for !c.run(id).State.Ended() {
		if node := c.nodesOf(id)[0]; fails(node, c.run(id).Attempt) {
			c.crash(id, node)
		} else {
			c.succeed(id)
		}
		c.passTests()
	}
	return id
}

func (c suspectsCluster) wantDrained(want ...string) {
	c.Helper()
	var got []string
	for _, node := range readStore(c, store.Reader.Nodes) {
		if node.DrainReason != "" {
			got = append(got, node.Name)
		}
	}
	if !slices.Equal(got, want) {
		c.Fatalf("the drained nodes are %v, want %v; n1's blames are %+v", got, want, c.blames("n1"))
	}
}

func (c suspectsCluster) wantOutcome(node string, want spec.TestOutcome) {
	c.Helper()
	if blames := c.blames(node); len(blames) == 0 || blames[0].Test != want {
		c.Fatalf("%s's blames are %+v, want the latest %s", node, blames, want)
	}
	if test := c.node(node).Test; test != nil {
		c.Fatalf("%s is still kept out for %+v", node, test)
	}
}

func (c suspectsCluster) countDiagnoses() int {
	return len(slices.DeleteFunc(c.runs(), func(run store.Run) bool { return run.Kind != spec.KindDiagnose }))
}
