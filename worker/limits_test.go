package worker

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/cgroup"
)

// hold is a script whose dd keeps that many MiB for as long as it runs.
func hold(mebibytes int) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 2>/dev/null | { head -c 1 >/dev/null; echo holding; sleep 600; }", mebibytes)
}

// limited is like [scripts], with 32M for each rank.
func limited(id string, ranks ...string) wire.Allocation {
	allocation := scripts(id, ranks...)
	allocation.Spec.Nodes = 1
	allocation.Spec.RanksPerNode = len(ranks)
	allocation.Spec.Memory = 32 << 20
	allocation.Resources.Memory = spec.Memory(len(ranks)) * allocation.Spec.Memory
	return allocation
}

func TestRunOverItsMemoryIsKilledAndItsNeighbourLives(t *testing.T) {
	n := startNode(t)
	neighbour := elsewhere(scripts("b", hold(96)))
	n.assign(neighbour)
	n.awaitLines("b", 0, 1)
	n.assign(neighbour, limited("a", "trap '' TERM; sleep 600", hold(96)))
	status := n.awaitDone("a")
	wantCause(t, status.Cause, spec.CauseHostOOM, "its limit of 64M (32M for each of 2 ranks)")
	if status.NodeFault != nil {
		t.Errorf("the node is blamed: %v", status.NodeFault)
	}
	for _, p := range status.Processes {
		if !p.Exit.Stopped || p.Exit.Cause != nil {
			t.Errorf("process %d has the exit %+v, want it stopped with no cause of its own", p.ID, p.Exit)
		}
	}
	wantExits(t, n.await("b", "is reported", func(s wire.AllocationStatus) bool { return len(s.Processes) == 1 }), "running")
}

func TestOverrunNamesTheLargestProcess(t *testing.T) {
	testenv.NeedTool(t, "setsid")
	if _, err := cgroup.Delegated(); err == nil {
		t.Skip("the kernel may kill these processes before they are seen")
	}
	detached := fmt.Sprintf("(RANK=1 setsid sh -c '%s' &); sleep 600", hold(96))
	launcher := limited("launcher", "TORCHELASTIC_RUN_ID=1 RANK=5 sh -c '"+hold(96)+"'")
	launcher.Spec.Launch = spec.LaunchPerNode
	launcher.Spec.Nodes = 8
	session := limited("session", "sleep 600")
	session.Processes = append(session.Processes, wire.Process{ID: 1, Role: wire.RoleExec, Command: spec.Command{Script: hold(96)}})
	n := startNode(t)
	for _, c := range []struct {
		allocation wire.Allocation
		evidence   string
		rank       string
	}{
		{limited("child", "sleep 600", hold(96)), ", of rank 1), held", "1"},
		{limited("detached", "sleep 600", detached), ", of rank 1), held", "1"},
		{limited("alike", hold(31), hold(31), hold(31)+" & "+hold(16)), "; the largest process, dd (pid", "none"},
		{launcher, ", of rank 5), held", "5"},
		{session, ", in an exec session), held", "none"},
	} {
		cause := n.run(c.allocation).Cause
		wantCause(t, cause, spec.CauseHostOOM, c.evidence)
		rank := "none"
		if cause != nil && cause.WorldRank != nil {
			rank = fmt.Sprint(*cause.WorldRank)
		}
		if rank != c.rank {
			t.Errorf("%s: the cause names the rank %s, want %s", c.allocation.AttemptID, rank, c.rank)
		}
	}
}

func TestMemoryIsLimitedWhileTheWorkerIsDown(t *testing.T) {
	n := startNode(t)
	n.assign(limited("a", "echo $$; "+untilGo+"; "+hold(96)))
	rank := n.pids("a", 1)[0]
	n.stop()
	n.touch("a", "go")
	testenv.Eventually(t, "the rank is killed", func() bool { return !alive(rank) })
	n.start()
	wantCause(t, n.awaitDone("a").Cause, spec.CauseHostOOM, "over its limit of 32M")
}

func TestOverrunDuringAStopEndsTheGraceAndIsOnlyAWarning(t *testing.T) {
	n := startNode(t)
	allocation := limited("a", "grow() { "+hold(96)+"; }; trap grow TERM; echo ready; while :; do sleep 0.01; done")
	allocation.Spec.Grace = new(spec.Duration(10 * testenv.Patience))
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	status := n.run(stopped(allocation))
	if status.Cause != nil || len(status.Warnings) != 1 {
		t.Fatalf("the cause is %v and the warnings are %v, want only a warning", status.Cause, status.Warnings)
	}
	wantCause(t, &status.Warnings[0], spec.CauseHostOOM, "its limit of 32M")
}

func TestReusedSupervisorDropsTheLastRunsLimit(t *testing.T) {
	n := startNode(t)
	wantCause(t, n.run(limited("a", hold(96))).Cause, spec.CauseHostOOM, "32M")
	wantExits(t, n.run(scripts("b", "dd if=/dev/zero bs=96M count=1 | { head -c 1 >/dev/null; sleep 0.2; }")), "0")
}

func TestWorkerOffersWhatItFindsUnlessItIsTold(t *testing.T) {
	n := newNode(t)
	n.config.Resources.CPUs = 77
	n.start()
	n.awaitEmpty()
	offered := get(n.fakeServer, &n.hellos)[0].Resources
	if offered.CPUs != 77 || offered.Memory < spec.MinMemory {
		t.Errorf("the worker offers %+v, want 77 cores and the memory that it found", offered)
	}
}

// This test needs to be alone in a delegated cgroup v2. CONTRIBUTING.md has the command.
func TestCgroupHasTheLimitsAndIsRemoved(t *testing.T) {
	if os.Getenv("RINGSIDE_TEST_CGROUP") == "" {
		t.Skip("RINGSIDE_TEST_CGROUP is not set")
	}
	root, err := cgroup.Delegated()
	if err != nil {
		t.Fatal(err)
	}
	wantChildren := func(when string, want int) {
		t.Helper()
		if children, _ := filepath.Glob(filepath.Join(root, "*", "cgroup.procs")); len(children) != want {
			t.Errorf("%s, the cgroups are %v, want %d", when, children, want)
		}
	}
	n := startNode(t)
	neighbour := elsewhere(scripts("b", "echo ready; "+untilGo+"; kill -KILL $$"))
	n.assign(neighbour)
	n.awaitLines("b", 0, 1)
	wantChildren("before any run states a limit", 0)
	n.stop() // The next worker has to move the supervisor that it adopts.
	n.start()

	allocation := limited("a", `cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat memory.max memory.swap.max cpu.max cpu.weight; `+
		`dd if=/dev/zero bs=20M count=1 2>/dev/null | sleep 600 & sleep 2; `+hold(20))
	allocation.Resources.CPUs = 2
	n.assign(neighbour, allocation)
	cause := n.awaitDone("a").Cause
	wantCause(t, cause, spec.CauseHostOOM, "reached its limit of 32M, and the kernel killed a process; the largest process, dd")
	if log, want := n.log("a", 0), "33554432\n0\n200000 100000\n200\n"; !strings.HasPrefix(log, want) {
		t.Errorf("the rank's cgroup has %q, want %q", log, want)
	}
	wantChildren("after the limited run", 1)
	n.touch("b", "go")
	if cause := n.awaitDone("b").Processes[0].Exit.Cause; cause != nil {
		t.Errorf("the neighbour's own SIGKILL has the cause %v, want none", cause)
	}
	n.stop()
	wantChildren("after the worker", 0)
}
