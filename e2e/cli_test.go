package e2e

import (
	"strings"
	"syscall"
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestWrongUsageExitsWith2AndCreatesNothing(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	write(c.Machine, "job.yaml", "kind: bench\nbench:\n  itres: 5\n")
	write(c.Machine, "train.yaml", "kind: train\ntrain:\n  model: repeated_mlp\n  init: nowhere\n")
	for line, want := range map[string]string{
		"submit job.yaml":                "job.yaml:3:3: bench.itres is not a known key; did you mean iters?",
		"submit train.yaml":              "train.yaml:4:3: train.init names nowhere, which does not exist",
		"submit missing.yaml":            "missing.yaml",
		"submit":                         "submit needs a spec file",
		"bench all_redcue":               "did you mean all_reduce?",
		"bench all_reduce -b 8x":         `-b: bench.min_bytes "8x" is not a size`,
		"bench all_reduce -g 8":          "use --ranks-per-node",
		"bench all_reduce -G 1":          "--cudagraph",
		"bench all_reduce --set nodez=2": "--set: nodez is not a known key",
		"run":                            "run needs a command",
		"run --env A -- true":            "KEY=VALUE",
		"worker --label rack":            "K=V",
		"server --db mysql://x":          "postgres://",
		"sumbit":                         "submit",
	} {
		result := c.Run(strings.Fields(line)...)
		wantText(t, result.Stderr, want)
		if result.Code != 2 || result.Stdout != "" {
			t.Errorf("%s: exited with %d and %q", line, result.Code, result.Stdout)
		}
	}
	if runs := decode[spec.RunList](t, c.MustRun("ls", "--json")).Runs; len(runs) > 0 {
		t.Errorf("created %+v", runs)
	}
}

func TestOnlyCtrlCOrCancelEndsAFollowedRun(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	follower := c.Start("run", "--", "echo ready; sleep 1000")
	follower.Await("\nready\n|^ready\n")
	follower.Signal(syscall.SIGHUP)
	follower.Wait()
	logs := c.Start("logs", "-f", "1")
	logs.Await("ready")
	logs.Signal(syscall.SIGINT)
	logs.Wait()
	c.AwaitState(spec.Run{ID: "1"}, spec.Running)
	wantText(t, c.MustRun("show", "1"), "run 1 is running")
	c.MustRun("cancel", "1")
	wantText(t, c.Finish(spec.Run{ID: "1"}, spec.Cancelled).Reason, "cancelled by admin")
}

func TestAFollowerIsToldWhyARunIsSlowToStop(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	follower := c.Start("run", "--set", "grace=1h", "--", `trap "" TERM; echo ready; sleep 1000`)
	follower.Await("(?m)^ready$")
	c.MustRun("cancel", "1")
	follower.Await("run 1 is stopping: cancelled by admin")
}

func TestADrainedNodeTakesNoRunUntilItIsResumed(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	c.MustRun("drain", "node-1", "--reason", "new fan")
	run := spec.Run{ID: strings.TrimSpace(c.MustRun("run", "--detach", "--", "true"))}
	c.AwaitRun(run, "names the node", func(run spec.Run) bool { return strings.Contains(run.Reason, "1 is drained (node-1: new fan") })
	c.MustRun("resume", "node-1")
	c.Finish(run, spec.Succeeded)
}

func TestAClientSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	c.Env = append(c.Env, "RINGSIDE_TOKEN=")
	wantText(t, c.Run("ls").Stderr, "Set RINGSIDE_TOKEN")
	c.Server.Kill()
	wantText(t, c.Run("ls").Stderr, "cannot reach the server at "+c.URL, "ringside up")
}
