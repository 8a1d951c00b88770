package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv/testdb"
	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// blameN1 has a run crash on n1, which is then tested while the run goes on on n2.
func blameN1(c suspectsCluster) int64 {
	id := c.start("train", "max_restarts: 3")
	c.crash(id, "n1")
	c.wantOn(id, "n2")
	return id
}

func TestACulpritsNodeTakesNoRunUntilItHasPassed(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 2, 3)
	neighbour := c.start("serve", "hosts: [n1], preemptible: true, priority: -5")
	blameN1(c)
	c.wantOn(c.diagnosisOf("n1"), "n1")
	waiting := c.start("other", "hosts: [n1], priority: -5")
	c.wantOn(waiting)

	c.join("n1", 3) // Its worker reconnects, and another server takes the lead.
	c.view = view{}
	must(c.cycle(t.Context()))
	c.wantOn(waiting)

	c.answer("n1")
	c.wantOutcome("n1", spec.TestPassed)
	c.wantOn(waiting, "n1")
	if run := c.run(neighbour); run.Attempt != 1 || run.State != spec.Starting {
		t.Errorf("the run that shares the node is %s in attempt %d, want it undisturbed", run.State, run.Attempt)
	}
	history := readStore(c, func(r store.Reader) (spec.NodeHistory, error) { return r.NodeHistory("n1", 10) })
	if len(history.Events) != 2 || !strings.Contains(history.Events[0].Text, "passed") || history.Events[1].Code != spec.FindingSuspect {
		t.Errorf("the history is %+v, want a suspicion and then a pass", history.Events)
	}
}

func TestANodeThatFailsItsTestIsDrainedWithinTheBreaker(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 2, 1)
	id := blameN1(c)
	c.answer("n1", "n1")
	c.wantOutcome("n1", spec.TestFailed)
	c.wantDrained("n1")

	c.failWith(id, spec.Cause{Code: spec.CauseGPUNVLink, Node: "n2", Line: 1})
	c.wantOn(id)
	c.answer("n2", "n2")
	c.wantOutcome("n2", spec.TestFailed)
	c.wantDrained("n1")
	c.wantOn(id, "n2")
}

func TestWithNoSpareTheFirstRestartGoesFirstAndTheSecondWaitsForTheTest(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 1, 1)
	id := c.start("train", "max_restarts: 2")
	c.start("other", "nodes: 1")
	c.crash(id, "n1")
	c.wantOn(id, "n1")
	c.wantOutcome("n1", spec.TestSkipped)

	c.crash(id, "n1")
	c.wantOn(id)
	c.answer("n1")
	c.wantOn(id, "n1")
}

func TestATestThatComesToNothingReturnsItsNode(t *testing.T) {
	t.Parallel()
	endings := map[string]func(c suspectsCluster, diagnosis int64){
		"cancelled": func(c suspectsCluster, diagnosis int64) {
			must(c.Lifecycle.Cancel(c.Context(), diagnosis, "cancelled", false))
			c.end(diagnosis, func(string) *wire.Exit { return &wire.Exit{Code: 143, Stopped: true} })
		},
		"never ends": func(c suspectsCluster, _ int64) {
			if wait := must(c.cycle(c.Context())); wait > lifecycle.TestLimit(spec.DeviceCPU) {
				c.Errorf("the scheduler would sleep for %v, past the test's limit", wait)
			}
			c.clock.advance(lifecycle.TestLimit(spec.DeviceCPU))
		},
		"node lost": func(c suspectsCluster, _ int64) {
			c.lose("n1")
			c.awaitVerdicts()
		},
		"deleted": func(c suspectsCluster, diagnosis int64) {
			c.reportAll(diagnosis, func(string) *wire.Exit { return &wire.Exit{} })
			c.awaitVerdicts()
			c.deleteRun(diagnosis)
		},
	}
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSuspectsCluster(t, 2, 1)
			blameN1(c)
			end(c, c.diagnosisOf("n1"))
			must(c.cycle(t.Context()))
			c.wantOutcome("n1", spec.TestUndecided)
			c.wantDrained()
		})
	}
}

func TestOnlyACauseThatMayBeTheNodesLeadsToATest(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 2, 1)
	for _, cause := range []spec.Cause{
		{Code: spec.CauseMissingModule, Node: "n1"},
		{Code: spec.CauseExit, Node: "n1", PointsAt: spec.OriginProgram},
		{Code: spec.CausePeerUnreachable, Node: "n1"},
		{Code: spec.CauseNodeLost, Node: "n1"},
		{Code: spec.CauseHang},
		{Code: spec.CauseHang, Node: "n2"}, // which is not the attempt's
	} {
		id := c.start("train", "max_restarts: 1")
		c.failWith(id, cause)
		if count := c.countDiagnoses(); count != 0 {
			t.Fatalf("after %+v there are %d diagnoses, want none", cause, count)
		}
		c.succeed(id)
	}
	c.crash(c.start("train", "max_restarts: 0"), "n1")
	if blames := c.blames("n1"); len(blames) != 2 || blames[0].Code != spec.CauseNodeLost || blames[1].Code != spec.CauseExit {
		t.Errorf("the blames are %+v, want only the loss and the exception", blames)
	}
}

func TestASlowNodeIsTestedBesideIdlePeersOrLeftUndecided(t *testing.T) {
	t.Parallel()
	for nodes, want := range map[int]spec.TestOutcome{2: spec.TestUndecided, 5: spec.TestPassed} {
		c := newSuspectsCluster(t, nodes, 1)
		id := c.start("train", "max_restarts: 1")
		c.failWith(id, spec.Cause{Code: spec.CauseStraggler, Node: "n1"})
		c.wantOn(id, "n2")
		if nodes == 5 {
			c.wantOn(c.diagnosisOf("n1"), "n1", "n3", "n4")
		}
		c.answer("n1")
		c.wantOutcome("n1", want)
	}
}

func TestANodeIsNotDrainedForBeingSlowWhileOtherRunsUseIt(t *testing.T) {
	t.Parallel()
	for neighbours, want := range []spec.TestOutcome{spec.TestFailed, spec.TestUndecided} {
		c := newSuspectsCluster(t, 2, 2)
		for range neighbours {
			c.start("serve", "hosts: [n1]")
		}
		blameN1(c)
		c.answerWith("n1", spec.VerdictSlow, "n1")
		c.wantOutcome("n1", want)
		if drained := c.node("n1").DrainReason != ""; drained != (want == spec.TestFailed) {
			t.Errorf("with %d other runs, drained is %v", neighbours, drained)
		}
	}
}

var networkHang = spec.Cause{Code: spec.CauseHang, PointsAt: spec.OriginNetwork, Evidence: "the network is suspect"}

func TestARunWaitsForTheDiagnosisOfItsNetworkAndLeavesWhatThatBlames(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		c := newSuspectsClusterOn(t, location, 4, 1)
		id := c.start("train", "nodes: 2, max_restarts: 3")
		c.failWith(id, networkHang)
		c.wantOn(id)
		c.wantOn(c.diagnosisOf("n1"), "n1", "n2", "n3")
		if reason := c.run(id).Reason; !strings.HasPrefix(reason, "waiting up to 2m for a diagnosis of its 2 nodes") {
			t.Errorf("the reason is %q", reason)
		}
		c.answer("n1", "n2")
		c.wantDrained("n2")
		c.wantOutcome("n1", spec.TestPassed)
		c.wantOutcome("n2", spec.TestFailed)
		c.wantOn(id, "n1", "n3")

		c.failWith(id, networkHang)
		c.answer("n1")
		c.wantOn(id, "n1", "n3")
		c.failWith(id, networkHang) // These nodes have just passed.
		c.wantOn(id, "n1", "n3")
	})
}

func TestTheWaitForADiagnosisOfTheNetworkIsBounded(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 2, 2)
	id := c.start("train", "nodes: 2, max_restarts: 1")
	c.failWith(id, networkHang)
	c.wantOn(id)
	c.clock.advance(lifecycle.TestLimit(spec.DeviceCPU))
	must(c.cycle(t.Context()))
	c.wantOn(id, "n1", "n2")
}

func failsOnN1(node string, _ int) bool { return node == "n1" }

func TestANodeThatSeveralRunsBlameIsDrainedUntilItIsResumed(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		c := newSuspectsClusterOn(t, location, 2, 1)
		first := c.play("python --isolated train1.py", failsOnN1)
		c.deleteRun(first)
		c.play("python --isolated train2.py", failsOnN1)
		c.wantDrained()
		c.play("evaluate", failsOnN1)
		c.wantDrained("n1")
		if count := c.countDiagnoses(); count != 1 {
			t.Errorf("n1 was tested %d times in a row, want once", count)
		}

		must(c.registry.Resume(t.Context(), "n1", "ada"))
		c.play("distil", failsOnN1)
		must(0, c.Lifecycle.ReviewBlames(t.Context()))
		c.wantDrained()
		var weights []spec.BlameWeight
		for _, blame := range c.blames("n1") {
			weights = append(weights, blame.Weight)
		}
		if want := []spec.BlameWeight{spec.BlameCounts, spec.BlameResumed, spec.BlameResumed, spec.BlameResumed}; !slices.Equal(weights, want) {
			t.Errorf("the weights are %v, want %v", weights, want)
		}
	})
}

func TestOneProgramDrainsANodeOnlyOnceItHasStartedWellElsewhere(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		c := newSuspectsClusterOn(t, location, 2, 1)
		for range spec.BlamesToDrain {
			c.play("train", failsOnN1)
		}
		c.wantDrained()
		control := c.play("train", failsOnN1)
		c.wantOn(control, "n2")
		c.wantDrained("n1")
	})
}

func TestABrokenProgramDrainsNoNode(t *testing.T) {
	t.Parallel()
	programs := map[string]func(run, attempt int) bool{
		"always":                     func(_, _ int) bool { return true },
		"in its first attempt":       func(_, attempt int) bool { return attempt == 1 },
		"in every other run's first": func(run, attempt int) bool { return run%2 == 0 && attempt == 1 },
	}
	for name, fails := range programs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSuspectsCluster(t, 4, 1)
			for run := range 6 {
				command := fmt.Sprintf("python train.py --lr=%de-3 --name %c data=%[2]c runs/try%[1]d", run, 'a'+run)
				c.play(command, func(_ string, attempt int) bool { return fails(run, attempt) })
				must(0, c.Lifecycle.ReviewBlames(t.Context()))
				c.wantDrained()
			}
			if count := c.countDiagnoses(); count == 0 || count > 4 {
				t.Errorf("got %d diagnoses, want some, and no node tested twice", count)
			}
		})
	}
}

func TestAFailureThatFollowsItsRunFromNodeToNodeTakesOnlyTwoOutForTests(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 6, 1)
	id := c.start("train", "max_restarts: 5")
	for range 4 {
		c.crash(id, c.nodesOf(id)[0])
	}
	if count := c.countDiagnoses(); count != 2 {
		t.Errorf("got %d diagnoses, want 2", count)
	}
	c.wantOutcome("n3", spec.TestSkipped)
}

func TestALineOfALogDrainsNoNode(t *testing.T) {
	t.Parallel()
	for line, want := range map[int][]string{0: {"n1"}, 12: nil} {
		c := newSuspectsCluster(t, 2, 1)
		for _, command := range []string{"train", "tune", "evaluate"} {
			c.failWith(c.start(command, "nodes: 1"), spec.Cause{Code: spec.CauseGPUECC, Node: "n1", Line: line})
		}
		c.wantDrained(want...)
	}
}

func TestOneFaultThatEndsSeveralRunsCountsOnce(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 2, 3)
	for _, id := range []int64{c.start("train", "nodes: 1"), c.start("tune", "nodes: 1"), c.start("evaluate", "nodes: 1")} {
		c.failWith(id, spec.Cause{Code: spec.CauseGPUECC, Node: "n1"})
	}
	if blames := c.blames("n1"); len(blames) != 3 {
		t.Errorf("the blames are %+v, want 3", blames)
	}
	c.wantDrained()
}

func TestABlameCountsOnceItsRunHasLongGoneOnElsewhere(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		c := newSuspectsClusterOn(t, location, 2, 1)
		id := blameN1(c)
		c.reportAll(id, func(string) *wire.Exit { return nil })
		for _, want := range []spec.BlameWeight{spec.BlameUnproven, spec.BlameCounts} {
			c.clock.advance(6 * time.Minute)
			must(0, c.Lifecycle.ReviewBlames(t.Context()))
			if got := c.blames("n1")[0].Weight; got != want {
				t.Fatalf("the blame is %s, want %s", got, want)
			}
		}
		c.crash(id, "n2")
		if got := c.blames("n1")[0].Weight; got != spec.BlameProgram {
			t.Errorf("after the same crash on another node the blame is %s, want %s", got, spec.BlameProgram)
		}
	})
}

func TestOldBlamesDoNotCount(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 2, 1)
	c.write(func(tx *store.Tx) error {
		old := store.Blame{Node: "n1", RunID: 100, At: tx.Now.Add(-spec.BlameWindow), Weight: spec.BlameCounts, Test: spec.TestPassed}
		return tx.AddBlames(old)
	})
	c.play("train", failsOnN1)
	c.play("tune", failsOnN1)
	c.wantDrained()
	if got := c.blames("n1")[2].Weight; got != spec.BlameExpired {
		t.Errorf("the old blame is %s, want %s", got, spec.BlameExpired)
	}
}

func TestAUsersRunsLeadToFewTestsThatFindNothing(t *testing.T) {
	t.Parallel()
	c := newSuspectsCluster(t, 9, 1)
	for i := range 9 {
		node := fmt.Sprint("n", i+1)
		c.failWith(c.start("train", "max_restarts: 1, hosts: ["+node+"]"), spec.Cause{Code: spec.CauseIMEXDown, Node: node, Line: 1})
	}
	if count := c.countDiagnoses(); count != 8 {
		t.Errorf("got %d diagnoses, want 8", count)
	}
	c.wantOutcome("n9", spec.TestSkipped)
}

func TestOnlyATestThatFailsIsAnnounced(t *testing.T) {
	t.Parallel()
	for want, blamed := range [][]string{nil, {"n1"}} {
		c := newSuspectsCluster(t, 2, 1)
		c.Store.KeepEvents(store.Audience{ServerEvents: []string{spec.EventRunEnded}})
		blameN1(c)
		c.answer("n1", blamed...)
		if got := readStore(c, func(r store.Reader) (int, error) { return r.CountEvents(store.ServerReceiver) }); got != want {
			t.Errorf("a test that blames %v sent %d events, want %d", blamed, got, want)
		}
	}
}
