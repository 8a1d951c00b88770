package e2e

import (
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func rankNodes(run spec.Run) string {
	var nodes []string
	for _, rank := range run.Ranks {
		nodes = append(nodes, rank.Node)
	}
	return strings.Join(nodes, " ")
}

func TestBuiltInTrainingLeavesASlowNode(t *testing.T) {
	if !testenv.Full() {
		t.Skip("set RINGSIDE_TEST_FULL to train with a slow rank")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 4, Slots: 1})
	run := c.Finish(c.Submit("{kind: train, nodes: 2, on_straggler: replace, train: {model: repeated_mlp, steps: 200, inject: {step: 1, rank: 0, fault: slow}}}"), spec.Succeeded)
	if len(run.Attempts) != 2 || rankNodes(run) != "node-3 node-2" {
		t.Fatalf("the run ended on %s after %+v", rankNodes(run), run.Attempts)
	}
	wantText(t, run.Attempts[0].Reason, "straggler on rank 0 (node-1)")
}

const slowAtRankOne = `
import os, time, torch
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    time.sleep(0.15 if os.environ["RANK"] == "1" else 0.02)
    model(torch.ones(4)).sum().backward()
    optimizer.step()
`

func TestAScriptsSlowRankGetsOneSpareAndNoSecond(t *testing.T) {
	if !testenv.Full() {
		t.Skip("set RINGSIDE_TEST_FULL to train with a slow rank")
	}
	c := pythonCluster(t)
	c.StartWorker("node-3")
	c.StartWorker("node-4")
	write(c.Machine, "code/train.py", slowAtRankOne)
	run := c.Submit("{kind: command, nodes: 2, on_straggler: replace, workdir: code, command: python train.py}")
	run = c.AwaitRun(run, "the end of replacements", func(run spec.Run) bool {
		return slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool {
			return strings.Contains(w.Evidence, "followed the rank from node-2 to node-3")
		})
	})
	if run.State != spec.Running || run.Attempt != 2 {
		t.Errorf("the run is %s in attempt %d, want running in attempt 2", run.State, run.Attempt)
	}
}

func TestAnErrorBeneathTorchrunMovesTheRankAndThenEndsTheRun(t *testing.T) {
	if !testenv.Full() {
		t.Skip("set RINGSIDE_TEST_FULL to restart torchrun")
	}
	c := pythonCluster(t)
	c.StartWorker("node-3")
	write(c.Machine, "code/train.py", "import os, time\nprint('step 7 loss 0.5')\nif os.environ['RANK'] == '1':\n    raise ValueError(f'pid {os.getpid()} has {object()}')\ntime.sleep(1000)\n")
	run := c.Finish(c.Submit("{kind: command, nodes: 2, max_restarts: 5, restart_on: faults, workdir: code, launch: per_node, command: torchrun train.py}"), spec.Failed)
	if got := rankNodes(run); got != "node-1 node-3" {
		t.Errorf("the last attempt was on %s, want node-1 node-3", got)
	}
	wantText(t, run.Reason, "the same error repeated at the same point (step 7) in 2 attempts, on node-2 and node-3")
}
