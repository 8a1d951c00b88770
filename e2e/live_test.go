package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// steeredTraining trains until it is stopped. Rank 1 has a NaN, or stands still, while a file of that name is in the folder that it is given.
const steeredTraining = `
import itertools, os, sys, time
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.Linear(2, 1, bias=False)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
def told(name):
    return dist.get_rank() == 1 and os.path.exists(os.path.join(sys.argv[1], name))
for step in itertools.count():
    while told("hang"):
        time.sleep(0.1)
    loss = model(torch.ones(2) * (float("nan") if told("nan") else 1)).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item()}", flush=True)
    time.sleep(0.05)
`

func startSteeredTraining(t *testing.T, flags ...string) (*testcluster.Cluster, spec.Run) {
	c := pythonCluster(t)
	write(c.Machine, "code/train.py", steeredTraining)
	args := slices.Concat([]string{"run", "--detach", "--nodes", "2", "--workdir", "code"}, flags, []string{"--", "python", "train.py", c.Home})
	run := spec.Run{ID: strings.TrimSpace(c.MustRun(args...))}
	c.AwaitLog(run, "step 2 loss", 1)
	return c, run
}

func TestALiveRunGivesStacksAndAProfileAndThenTheRankOfANaNThatAnotherPrinted(t *testing.T) {
	c, run := startSteeredTraining(t, "--set", "on_nonfinite=fail")
	stacks := decode[spec.Stacks](t, c.MustRun("stacks", "--json", run.ID))
	if len(stacks.Missing) > 0 || !strings.HasSuffix(stacks.Stacks[0].Frames[len(stacks.Stacks[0].Frames)-1].File, "train.py") {
		t.Errorf("got %+v, want both ranks in train.py", stacks)
	}
	const trace = "profiles/1-1/rank-1.json.gz"
	wantText(t, c.MustRun("profile", run.ID, "--steps", "2", "--world-rank", "1"), trace)
	wantText(t, c.MustRun("download", run.ID, "profiles/1-1"), trace)

	write(c.Machine, "nan", "")
	run = c.Finish(run, spec.Failed)
	wantCause(t, run, spec.CauseNonfiniteGradient, 1)
	wantText(t, run.Cause.Tensor, "0.weight")
}

func TestAHangIsWithdrawnWhenItEndsAndFailsTheRunWhenItLasts(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it waits for half a minute, so it needs RINGSIDE_TEST_FULL")
	}
	c, run := startSteeredTraining(t, "--hang-timeout", "20s")
	hangs := func(run spec.Run) bool {
		return slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Hangs() })
	}
	order := write(c.Machine, "hang", "")
	c.AwaitRun(run, "it hangs", hangs)
	wantText(t, c.MustRun("stacks", run.ID), "rank 0:", "rank 1:", "train.py:")
	wantExit(t, c.Run("profile", run.ID), 1, "takes no steps")
	testcluster.Must(0, os.Remove(order))(t)
	c.AwaitRun(run, "it moves on", func(run spec.Run) bool { return !hangs(run) && run.State == spec.Running })

	write(c.Machine, "hang", "")
	run = c.Finish(run, spec.Failed)
	wantCause(t, run, spec.CauseHang, 1, "hang_timeout is 20s")
	artifacts := testcluster.Must(c.Client.Artifacts(c.Context(), run.ID))(t)
	if !slices.ContainsFunc(artifacts, func(a spec.Artifact) bool { return strings.HasPrefix(a.Name, "stall/stacks-") }) {
		t.Errorf("got the artifacts %+v, want the ranks' stacks", artifacts)
	}
}
