package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestTheSweepExampleKeepsItsOrderAndMaxParallel(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, Slots: 4})
	result := c.Run("submit", example("sweep.yaml"), "--json")
	wantExit(t, result, 0, "(train LR=0.01 START=2) succeeded after", "[6/6] run 6 (report) succeeded", "the group passed: 6 of 6 runs succeeded")
	runs := decode[[]spec.Run](t, result.Stdout)
	if len(runs) != 6 {
		t.Fatalf("got %d runs, want 6", len(runs))
	}
	for _, run := range runs {
		going := 0
		for _, other := range runs {
			if !other.StartedAt.After(*run.StartedAt) && other.EndedAt.After(*run.StartedAt) {
				going++
			}
		}
		if going > 2 {
			t.Errorf("%d runs were going when run %s started, want at most 2", going, run.ID)
		}
	}
	wantText(t, strings.Join(strings.Fields(c.MustRun("show", "2")), " "), "group 1 parameters LR=0.1, START=1")
	wantExit(t, c.Run("wait", "1", "6"), 0, "run 1 succeeded", "run 6 succeeded")
}

func TestAPipelineWhoseFirstStepFailsIsSummedUpInAFewLines(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "pipeline.yaml", `
{kind: command, name: prepare, command: exit 3}
---
{kind: command, command: "true", after: [prepare], matrix: {A: [1, 2, 3, 4, 5], B: [1, 2, 3, 4, 5], C: [1, 2, 3, 4, 5]}}
`)
	result := c.Run("submit", "pipeline.yaml", "--junit", "report.xml")
	wantExit(t, result, 1, "run 1 (prepare) failed", "the group FAILED: 0 of 126", "1 failed, 125 cancelled")
	if lines := strings.Count(result.Stderr, "\n"); lines > 15 {
		t.Errorf("got %d lines, want at most 15:\n%s", lines, result.Stderr)
	}
	wantText(t, readFile(t, c.Home, "report.xml"), `failures="126"`, "not started, since run 1 (prepare) failed")
	wantExit(t, c.Run("wait", "1"), 1, "run 1 failed")

	// The missing workdir would be the error if the uploads came first.
	write(c.Machine, "cycle.yaml", "{kind: command, name: a, command: x, workdir: missing}\n---\n{kind: command, name: b, command: x, after: [b]}\n")
	wantExit(t, c.Run("submit", "cycle.yaml"), 2, "cycle.yaml:3:", "makes a cycle")
}

func TestAGroupOutlivesItsClientAndItsFollowersOutliveTheServer(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wait, open := latch(c.Machine, "go")
	write(c.Machine, "suite.yaml", fmt.Sprintf("kind: command\ncommand: echo ready; %s\n---\nkind: command\ncommand: echo second step\nname: last\n", wait))
	follower := c.Start("submit", "suite.yaml")
	follower.Await("(?m)^ready$")
	killed := c.Start("submit", "suite.yaml")
	killed.Await("group 2 ")
	killed.Kill()
	waiter := c.Start("wait", "--group", "2", "--junit", "report.xml")
	waiter.Await("group 2 ")

	dependent := c.Start("run", "--set", "after=[1]", "--", "true")
	dependent.Await("run 5 is queued: waiting for run 1 to succeed")

	c.Server.Kill()
	c.StartServer()
	open()
	wantPassed(t, follower)
	wantText(t, follower.Stdout.String(), "ready\nsecond step\n")
	if stderr := follower.Stderr.String(); strings.Contains(stderr, "waiting to be placed") {
		t.Errorf("a run's turn coming was told as a wait:\n%s", stderr)
	}
	wantPassed(t, dependent)
	wantPassed(t, waiter)
	wantText(t, waiter.Stderr.String(), "[2/2] run 4 (last) succeeded", "the suite passed: 2 of 2")
	wantText(t, readFile(t, c.Home, "report.xml"), `tests="2" failures="0"`)
}

func TestCtrlCAndCancelEndAWholeGroup(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "suite.yaml", "kind: command\ncommand: echo ready; sleep 1000\n---\nkind: command\ncommand: \"true\"\n")
	follower := c.Start("submit", "suite.yaml", "--json")
	follower.Await("(?m)^ready$")
	follower.Signal(syscall.SIGINT)
	if code := follower.Wait(); code != 1 {
		t.Errorf("exited with %d, want 1", code)
	}
	wantText(t, follower.Stderr.String(), "run 1 cancelled", "the suite FAILED: 0 of 2", "not run")
	if runs := decode[[]spec.Run](t, follower.Stdout.String()); len(runs) != 1 || len(runs[0].Ranks) != 1 {
		t.Errorf("got %+v, want only the cancelled run, with its rank", runs)
	}
	c.Finish(spec.Run{ID: "2"}, spec.Cancelled)

	if id := c.MustRun("submit", "suite.yaml", "--detach"); strings.TrimSpace(id) != "2" {
		t.Fatalf("--detach printed %q, want the group's id, 2", id)
	}
	wantExit(t, c.Run("cancel", "--group", "2", "3"), 2, "not both")
	wantExit(t, c.Run("cancel", "--group", "2", "--force"), 0, "group 2 ", "cancelled by admin")
	wantExit(t, c.Run("wait", "--group", "2"), 1, "the suite FAILED: 0 of 2")
	wantExit(t, c.Run("wait", "--group", "9"), 1, "group 9")
}

func TestStoppingUpCancelsAGroupAsOne(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	up := m.Start("up", "--listen", "127.0.0.1:0", "--workers", "1")
	up.Await("Open ")
	const values = "[1, 2, 3, 4, 5, 6, 7]"
	write(m, "sweep.yaml", fmt.Sprintf("{kind: command, command: 'true', hosts: [absent], matrix: {A: %s, B: %[1]s, C: %[1]s}}", values))
	m.MustRun("submit", "sweep.yaml", "--detach")
	up.Signal(syscall.SIGINT)
	if code := up.Wait(); code != 0 {
		t.Errorf("exited with %d, want 0", code)
	}
	if stderr := up.Stderr.String(); strings.Count(stderr, "Cancelling") != 1 || !strings.Contains(stderr, "more than 100 runs") {
		t.Errorf("want one round of cancelling, of more than 100 runs, and got:\n%s", stderr)
	}
}
