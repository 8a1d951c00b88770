package e2e

import (
	"math"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestCUDACheckpointResumesAtAnotherTensorParallelSize(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	const run = "{kind: train, nodes: 2, ranks_per_node: 2, train: {model: bert_classifier, %s}}"
	whole := c.Series(c.Finish(c.Submit(run, "batch_size: 2, steps: 4"), spec.Succeeded), spec.SeriesLoss)
	first := c.Finish(c.Submit(run, "batch_size: 4, steps: 2, tensor_parallel: 2, zero: 1, checkpoint_every: 2"), spec.Succeeded)
	resumed := c.Series(c.Finish(c.Submit(run, "batch_size: 8, steps: 4, tensor_parallel: 4, resume: '"+first.ID+"'"), spec.Succeeded), spec.SeriesLoss)
	if len(resumed) != 2 || !(math.Abs(float64(resumed[1].Value-whole[3].Value)) < 1e-6) {
		t.Errorf("the loss went %v after resuming, want the end of %v", resumed, whole)
	}
}

func TestTensorParallelExamplePassesAndItsHangIsBlamed(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	file := example("tensor-parallel.yaml")
	if run := submitFile(t, c, spec.Succeeded, file); len(run.Checks) != 4 {
		t.Errorf("got the checks %v, want parity's four", run.Checks)
	}
	hung := submitFile(t, c, spec.Failed, file, "comm.timeout=3s", "train.inject={step: 3, rank: 3, fault: hang}")
	wantText(t, hung.Reason, "collective-timeout on rank 3")
}

func TestCUDAParityPassesWithTensorParallelism(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	models := []string{"bert_classifier"}
	if testenv.Full() {
		models = append(models, "repeated_mlp", "resnet18, config: {width: 4}")
	}
	for _, model := range models {
		for nodes := 1; nodes <= 2; nodes++ {
			const run = "{kind: parity, nodes: %d, ranks_per_node: 2, train: {model: %s, tensor_parallel: 2, zero: 1, precision: fp16, activation_checkpointing: true}}"
			c.Finish(c.Submit(run, nodes, model), spec.Succeeded)
		}
	}
}

func TestUploadedConfigThatCannotBeSplitIsRefusedAtSubmission(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	write(c.Machine, "config.json", `{"hidden_size": 6, "num_attention_heads": 3}`)
	file := write(c.Machine, "job.yaml", "{kind: train, nodes: 2, train: {model: bert, config: config.json, tensor_parallel: 2}}")
	wantText(t, c.Run("submit", "--detach", file).Stderr, "train.tensor_parallel 2 does not divide the config's num_attention_heads, 3; use 1 or 3")
}
