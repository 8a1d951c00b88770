package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestARunStartsWholeOrSaysWhyItWaits(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Slots: 2}, func(t *testing.T, c *testcluster.Cluster) {
		g, open := latch(c.Machine, "gate")
		blocker := c.AwaitState(c.Submit("{kind: command, command: %q}", g), spec.Running)
		gang := c.Submit("{kind: command, nodes: 2, ranks_per_node: 2, command: 'echo $RANK/$WORLD_SIZE $LOCAL_RANK $RINGSIDE_NODE'}")
		gang = c.AwaitRun(gang, "says why it waits", func(run spec.Run) bool { return strings.Contains(run.Reason, "busy") })
		wantText(t, gang.Reason, "waiting for 2 nodes with 2 free slots: 1 fits, 1 is busy")
		if len(gang.Ranks) > 0 {
			t.Errorf("part of the gang started: %v", gang.Ranks)
		}
		open()
		c.Finish(blocker, spec.Succeeded)
		c.Finish(gang, spec.Succeeded)
		wantText(t, c.MustRun("logs", gang.ID), "[0] 0/4 0 node-1\n", "[1] 1/4 1 node-1\n", "[2] 2/4 0 node-2\n", "[3] 3/4 1 node-2\n")
		if got := c.MustRun("logs", gang.ID, "--rank", "2"); got != "2/4 0 node-2\n" {
			t.Errorf("rank 2 wrote %q", got)
		}
	})
}

func TestOneRanksFailureEndsItsWholeAttempt(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		result := c.Run("run", "--json", "--nodes", "2", "--", `test $RANK = 0 && exec sleep 1000; echo out of luck; exit 3`)
		run := decode[spec.Run](t, result.Stdout)
		if result.Code != 1 || run.State != spec.Failed || *run.Cause.Rank != 1 || run.Cause.Node != "node-2" || *run.Ranks[1].ExitCode != 3 {
			t.Errorf("exited with %d and %s", result.Code, result.Stdout)
		}
		wantText(t, run.Cause.Evidence, "out of luck")
		nodes := decode[spec.NodeList](t, c.MustRun("nodes", "--json")).Nodes
		if len(nodes) != 2 {
			t.Errorf("got %d nodes, want 2", len(nodes))
		}
		for _, node := range nodes {
			if node.Free != node.Slots {
				t.Errorf("%s has %d of %d slots free", node.Name, node.Free, node.Slots)
			}
		}
	})
}

func TestRunsOutliveTheServerAndTheirWorker(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		g, open := latch(c.Machine, "gate")
		follower := c.Start("run", "--nodes", "2", "--", fmt.Sprintf("echo before; %v; echo after", g))
		follower.Await(`(?s)\] before.*\] before`)
		c.Server.Signal(syscall.SIGTERM)
		c.Server.Wait()
		c.Workers["node-1"].Kill()
		open()
		c.StartServer()
		c.StartWorker("node-1")
		if code, out := follower.Wait(), follower.Stdout.String(); code != 0 || strings.Count(out, "before") != 2 || strings.Count(out, "after") != 2 {
			t.Errorf("exited with %d and %q", code, out)
		}
	})
}

func TestALostNodeFailsItsRunAndMayReturn(t *testing.T) {
	t.Parallel() // it mostly waits
	c := testcluster.Start(t, testcluster.Options{ServerArgs: []string{"--node-timeout", "3s"}})
	run := c.AwaitState(c.Submit("{kind: command, nodes: 2, command: [sleep, 1000]}"), spec.Running)
	c.Workers["node-2"].Kill()
	if cause := c.Finish(run, spec.Failed).Cause; cause.Code != spec.CauseNodeLost || cause.Node != "node-2" {
		t.Errorf("the cause is %+v", cause)
	}
	c.AwaitNode("node-2", "is lost and keeps its slot", func(node spec.Node) bool { return node.State == spec.NodeLost && node.Free == 3 })
	c.StartWorker("node-2")
	c.AwaitNode("node-2", "is free", func(node spec.Node) bool { return node.State == spec.NodeReady && node.Free == 4 })
	if left := commandLine(run.Ranks[1].PID); left != "" {
		t.Errorf("the slot is free, but the stale rank runs on: sleep %s", left)
	}
}

func TestAWorkerBesideTheServerIsReachedByOtherMachines(t *testing.T) {
	testcluster.InOwnNetwork(t, func(n *testcluster.Network) {
		c := testcluster.Start(t, testcluster.Options{Workers: -1, ServerArgs: []string{"--listen", "0.0.0.0:7464"}})
		const master = "{kind: command, hosts: [%s], command: 'echo $MASTER_ADDR.'}"
		c.StartWorker("head")
		wantText(t, c.Log(c.Finish(c.Submit(master, "head"), spec.Succeeded), client.LogQuery{}), "127.0.0.1.")

		other := exec.Command("env", append(n.Host("other").Enter(), c.Program, "worker", "--name", "other", "--server", testcluster.BridgeAddress+":7464")...)
		other.Env = append(slices.Clone(c.Env), "RINGSIDE_TOKEN="+testcluster.WorkerToken)
		testcluster.StartProcess(t, other)
		wantText(t, c.Log(c.Finish(c.Submit(master, "head, other"), spec.Succeeded), client.LogQuery{}), "[1] "+testcluster.BridgeAddress+".")
		c.Finish(c.Submit("{kind: bench, hosts: [head, other], comm: {timeout: 20s}, bench: {max_bytes: 1K}}"), spec.Succeeded)
	})
}

func TestTokensReachNeitherRanksNorTheDatabase(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, WorkerEnv: []string{"COPY=Bearer " + testcluster.WorkerToken, "KEPT=yes"}})
	run := c.Finish(c.Submit(`{kind: command, command: 'env; tr "\0" "\n" </proc/$PPID/environ'}`), spec.Succeeded)
	seen := c.Log(run, client.LogQuery{})
	wantText(t, seen, "KEPT=yes", "RINGSIDE_RUN_ID=1")
	err := fs.WalkDir(os.DirFS(c.ServerDir()), ".", func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(filepath.Join(c.ServerDir(), path))
		seen += string(data)
		return err
	})
	if err != nil || strings.Contains(seen, testcluster.WorkerToken) || strings.Contains(seen, testcluster.AdminToken) {
		t.Errorf("a token is in a rank's environment or the server's folder (%v)", err)
	}
}

func TestAPreemptedRunGetsItsGraceAndRunsAgainWithoutSpendingARestart(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 1, Slots: 1}, func(t *testing.T, c *testcluster.Cluster) {
		low := c.Submit(`{kind: command, preemptible: true, command: 'trap "echo saved; exit" TERM; echo working; [ $RINGSIDE_ATTEMPT = 2 ] || sleep 1000'}`)
		c.AwaitLog(low, "working", 1)
		high := c.Finish(c.Submit("{kind: command, priority: 1, command: 'true'}"), spec.Succeeded)
		low = c.Finish(low, spec.Succeeded)
		wantText(t, low.Attempts[0].Reason+c.Log(low, client.LogQuery{Attempt: 1}), "preempted by run "+high.ID, "saved")
	})
}
