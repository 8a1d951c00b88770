package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestALongCommandOnManyRanksLeavesItsNodeConnected(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, Slots: 256})
	long := c.Submit("{kind: command, ranks_per_node: 256, command: 'echo $RANK. # %s'}", strings.Repeat("x", 70_000))
	next := c.Submit("{kind: command, command: [true]}")
	c.AwaitState(long, spec.Succeeded)
	wantText(t, c.Log(long, client.LogQuery{}), "255.")
	c.Finish(next, spec.Succeeded)
	if joins := strings.Count(c.Workers["node-1"].Stderr.String(), "joined the cluster"); joins != 1 {
		t.Errorf("the worker joined %d times", joins)
	}
}

func TestANodeThatCannotWriteIsDrainedAndItsRunsArePlacedAgain(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Slots: 2}, func(t *testing.T, c *testcluster.Cluster) {
		// Root writes past any mode, but not into a file.
		allocations := filepath.Join(c.WorkerDir("node-1"), "shares")
		if err := os.Remove(allocations); err != nil {
			t.Fatal(err)
		}
		write(c.Machine, "node-1/shares", "")
		var runs []spec.Run
		for range 8 {
			runs = append(runs, c.Submit("{kind: command, command: [true]}"))
		}
		for _, run := range runs {
			c.Finish(run, spec.Succeeded)
		}
		node := c.AwaitNode("node-1", "is drained", func(node spec.Node) bool { return node.State == spec.NodeDrained })
		wantText(t, node.Reason, "cannot write to its data folder")

		// A run's own failure is still its own.
		wantCause(t, c.Finish(c.Submit("{kind: command, requires: [{file: /no/such}], command: [true]}"), spec.Failed), spec.CauseMissingPath, -1)
		wantCause(t, c.Finish(c.Submit("{kind: command, command: [false]}"), spec.Failed), spec.CauseExit, 0)
		c.Finish(c.Submit("{kind: command, command: [true]}"), spec.Succeeded)
	})
}

func TestForceEndsARunThatIgnoresSIGTERMForAYear(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	run := c.Submit(`{kind: command, nodes: 2, grace: 8760h, command: 'trap "echo told" TERM; echo ready; while :; do sleep 1000 & wait; done'}`)
	c.AwaitLog(run, "ready", 2)
	c.MustRun("cancel", run.ID)
	c.AwaitLog(run, "told", 2)
	c.MustRun("cancel", "--force", run.ID)
	c.Finish(run, spec.Cancelled)
	wantNoRanks(t, c)
}

func TestARankThatWasLeftOnALostNodeGetsNoGraceBesideTheNextAttempt(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--node-timeout", "2s"}})
	run := c.Submit(`{kind: command, max_restarts: 1, grace: 1h, command: 'trap "touch ~/overwrote" TERM; echo ready $RINGSIDE_ATTEMPT; while :; do sleep 1000 & wait; done'}`)
	c.AwaitLog(run, "ready 1", 1)
	stale := c.AwaitState(run, spec.Running).Ranks[0]
	c.Workers[stale.Node].Kill()
	c.AwaitLog(run, "ready 2", 1)
	c.StartWorker(stale.Node)
	c.AwaitNode(stale.Node, "is free", func(node spec.Node) bool { return node.Free == node.Slots })
	if left := commandLine(stale.PID); left != "" {
		t.Errorf("the stale rank runs on: %s", left)
	}
	if _, err := os.Stat(filepath.Join(c.Home, "overwrote")); err == nil {
		t.Error("the stale rank was told to save its state")
	}
}

func TestReadersCountAgainstAQuota(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	c.MustRun("quota", "set", "admin", "2")
	run := c.Submit("{kind: command, readers_per_node: 2, command: [true]}")
	c.AwaitRun(run, "waits for its quota", func(run spec.Run) bool { return strings.Contains(run.Reason, "quota") })
	c.MustRun("quota", "set", "admin", "3")
	c.Finish(run, spec.Succeeded)
}

func TestAViewerGetsArtifactsButNotAnothersCode(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "code/private.py", "")
	run := c.Finish(c.Submit("{kind: command, workdir: code, command: 'echo result >$RINGSIDE_ARTIFACTS/out'}"), spec.Succeeded)
	viewer := strings.TrimSpace(c.MustRun("token", "create", "vi", "--role", "viewer"))
	artifact := testcluster.Must(c.Client.Artifacts(c.Context(), run.ID))(t)[0]
	for ref, want := range map[string]int{string(run.Spec.Workdir): http.StatusForbidden, artifact.Ref: http.StatusOK} {
		if status, _ := fetch(c, viewer, "/api/v1/blobs/"+ref); status != want {
			t.Errorf("%s got %d, want %d", ref, status, want)
		}
	}
}

func TestWrongTokensAreLoggedAndSlowedWithoutLockingOthersOut(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	c.MustRun("ls")
	const guesses = 100
	statuses := make(chan int, guesses)
	for i := range guesses {
		go func() {
			status, _ := post(c, "", "/api/v1/session", fmt.Sprintf(`{"token": "guess-%d"}`, i))
			statuses <- status
		}()
	}
	counts := map[int]int{}
	for range guesses {
		status := <-statuses
		counts[status]++
		if status == http.StatusTooManyRequests && counts[status] == 1 {
			c.MustRun("ls")
		}
	}
	if counts[http.StatusTooManyRequests] == 0 || counts[http.StatusUnauthorized]+counts[http.StatusTooManyRequests] != guesses {
		t.Errorf("the guesses were answered with %v, want 401 and then 429", counts)
	}
	c.Server.Await(`refused a wrong token.*127\.0\.0\.1`)
	c.Server.Await(`refusing a flood of wrong tokens.*127\.0\.0\.1`)
	if strings.Contains(c.Server.Stderr.String(), "guess-") {
		t.Error("the log quotes a guess")
	}
}
