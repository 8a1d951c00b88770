package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// resumable has all that a checkpoint must carry or do without: dropout, a shuffle, moments, and a loss scale that moves.
const resumable = `model: bert, config: {vocab_size: 67, hidden_size: 16, max_position_embeddings: 16}, zero: 3, precision: fp16,
  loss_scale: {initial: 131072, interval: 3}, optimizer: {name: lamb, lr: 0.01}`

func TestKilledRunResumesOnOtherNodesWithTheSameBits(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 3, Slots: 1})
	want := c.Artifact(c.Finish(c.Submit("{kind: train, nodes: 2, train: {%s, steps: 14}}", resumable), spec.Succeeded), "model.safetensors")

	// The hang holds the run at step 8 until a rank is killed, and the drain sends its second attempt elsewhere.
	run := c.Submit("{kind: train, nodes: 2, max_restarts: 1, train: {%s, steps: 14, checkpoint_every: 5, inject: {step: 8, rank: 1, fault: hang}}}", resumable)
	c.AwaitLog(run, "injecting hang", 1)
	drained := c.AwaitState(run, spec.Running).Ranks[0].Node
	c.MustRun("drain", drained)
	for _, pid := range c.Processes() {
		if line := commandLine(pid); strings.HasPrefix(line, "rank "+c.WorkerDir(drained)) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	run = c.Finish(run, spec.Succeeded)
	wantText(t, c.Log(run, client.LogQuery{Rank: new(0)}), "resuming from the checkpoint of step 5")
	if run.Attempt != 2 || slices.ContainsFunc(run.Ranks, func(r spec.Rank) bool { return r.Node == drained }) || !bytes.Equal(c.Artifact(run, "model.safetensors"), want) {
		t.Errorf("attempt %d, on %v, did not end with the weights of a run that was left alone", run.Attempt, run.Ranks)
	}
}

func TestCrashDrillResumesWithTheSameBits(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *testcluster.Cluster{
		"cpu":  func(t *testing.T) *testcluster.Cluster { return testcluster.Start(t, testcluster.Options{}) },
		"cuda": gpuCluster,
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			drill := example("drills/crash.yaml")
			want := c.Artifact(submitFile(t, c, spec.Succeeded, drill, "train.steps=27", "train.inject=null"), "model.safetensors")
			for _, place := range []string{"null", t.TempDir()} {
				run := submitFile(t, c, spec.Succeeded, drill, "train.steps=27", "train.checkpoint_dir="+place)
				wantText(t, c.Log(run, client.LogQuery{Rank: new(0)}), "resuming from the checkpoint of step 20")
				if !bytes.Equal(c.Artifact(run, "model.safetensors"), want) {
					t.Errorf("with checkpoint_dir %s the weights differ", place)
				}
			}
		})
	}
}

func TestCheckpointsWaitForAServerOrWorkerThatRestarts(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	run := c.Submit("{kind: train, nodes: 2, train: {model: bert_classifier, steps: 1000000, checkpoint_every: 1}}")
	saved := func() int { return strings.Count(c.Log(run, client.LogQuery{Rank: new(0)}), "checkpoint saved") }
	c.AwaitLog(run, "checkpoint saved", 1)
	c.Server.Kill()
	c.StartServer()
	c.Workers["node-2"].Kill()
	c.StartWorker("node-2")
	c.AwaitLog(run, "checkpoint saved", saved()+20)
	c.MustRun("cancel", run.ID)
	c.Finish(run, spec.Cancelled)

	// Wherever the cancel fell, what is published is whole.
	resumed := c.Submit("{kind: train, train: {model: bert_classifier, steps: 1000000, resume: %q}}", run.ID)
	c.AwaitLog(resumed, "resuming from the checkpoint of step", 1)
}

func TestAnotherRunResumesOnOtherRanks(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		submit := func(ranks int, rest string, want spec.State) spec.Run {
			return c.Finish(c.Submit("{kind: train, ranks_per_node: %d, train: {model: bert_classifier, batch_size: %d, %s}}", ranks, 12/ranks, rest), want)
		}
		whole := c.Series(submit(2, "steps: 10", spec.Succeeded), spec.SeriesLoss)
		first := submit(4, "steps: 6, zero: 3, checkpoint_every: 4", spec.Succeeded)
		rest := c.Series(submit(3, fmt.Sprintf("steps: 10, zero: 1, resume: %q", first.ID), spec.Succeeded), spec.SeriesLoss)
		if !slices.EqualFunc(rest, whole[6:], func(a, b spec.Point) bool { return a.Step == b.Step && max(a.Value-b.Value, b.Value-a.Value) < 1e-5 }) {
			t.Errorf("the loss went on as %v, want %v", rest, whole[6:])
		}
		bare := submit(1, "steps: 1", spec.Succeeded)
		wantText(t, submit(1, fmt.Sprintf("resume: %q", bare.ID), spec.Failed).Reason, "has no checkpoint")
	})
}
