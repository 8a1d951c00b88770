package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// wantGoodputToAddUp is for an ended run that never waited in the queue after it first started.
func wantGoodputToAddUp(t *testing.T, run spec.Run) {
	t.Helper()
	g := run.Goodput
	if g == nil {
		t.Fatalf("run %s has no goodput", run.ID)
	}
	if got, want := g.ProductiveSeconds+g.LostSeconds.Total(), run.EndedAt.Sub(*run.StartedAt).Seconds(); math.Abs(got-want) > 0.01 {
		t.Errorf("the productive and the lost seconds of %+v come to %v, want %v", g, got, want)
	}
}

func TestBuiltInTrainingHasGoodput(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.Finish(c.Submit("kind: train\ntrain: {model: repeated_mlp, steps: 20, checkpoint_every: 10}"), spec.Succeeded)
	wantGoodputToAddUp(t, run)
	if run.Goodput.ProductiveSeconds == 0 {
		t.Errorf("got %+v, want productive seconds", run.Goodput)
	}
}

func TestALiveRunHasGoodputAndItsTimeline(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	wait, open := latch(c.Machine, "end")
	run := c.Submit("kind: command\ncommand: %q", "echo step 1 loss 2; echo step 2 loss 1; "+wait)
	c.AwaitRun(run, "has goodput", func(run spec.Run) bool { return run.Goodput != nil })
	if timeline := testcluster.Must(c.Client.Timeline(c.Context(), run.ID))(t); len(timeline.Attempts) != 1 || len(timeline.Attempts[0].Spans) == 0 {
		t.Errorf("got %+v, want the spans of one attempt", timeline)
	}
	open()
	wantGoodputToAddUp(t, c.Finish(run, spec.Succeeded))
}

// faultyTraining logs each step's start and end, crashes once and hangs once. Its arguments are a folder and how often it prints.
const faultyTraining = `
import os, sys, time
import torch
import torch.distributed as dist

home, every = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
done = torch.load(f"{home}/saved") if os.path.exists(f"{home}/saved") else 0
for step in range(done + 1, 301):
    began = time.time()
    if dist.get_rank() == 1 and step in (87, 195) and not os.path.exists(f"{home}/{step}"):
        open(f"{home}/{step}", "w").close()
        os._exit(1) if step == 87 else time.sleep(3600)
    time.sleep(0.1)
    loss = model(torch.ones(1, 4)).square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if dist.get_rank() == 0:
        if step % every == 0:
            print(f"step {step} loss {loss.item()}")
        if step % 50 == 0:
            torch.save(step, f"{home}/saved")
        with open(f"{home}/steps", "a") as log:
            print(step, time.time() - began, file=log)
del model
dist.destroy_process_group()
`

func TestGoodputIsWithinTwoPointsOfAScriptsOwnTimes(t *testing.T) {
	needFull(t)
	for name, every := range map[string]int{"every step": 1, "every tenth": 10, "every hundredth": 100} {
		t.Run(name, func(t *testing.T) {
			c := pythonCluster(t)
			run := c.Submit("kind: command\nnodes: 2\nmax_restarts: 2\nhang_timeout: 8s\nenv: {OMP_NUM_THREADS: '1'}\ncommand: python %s %s %d",
				write(c.Machine, "train.py", faultyTraining), c.Home, every)
			// The first steps are taken while the server is away.
			c.AwaitState(run, spec.Running)
			c.Server.Kill()
			testenv.Eventually(t, "it has saved", func() bool {
				_, err := os.Stat(filepath.Join(c.Home, "saved"))
				return err == nil
			})
			c.StartServer()
			run = c.Finish(run, spec.Succeeded)
			wantGoodputToAddUp(t, run)

			lastRun := map[int]float64{}
			for line := range strings.Lines(readFile(t, c.Home, "steps")) {
				var step int
				var seconds float64
				testcluster.Must(fmt.Sscan(line, &step, &seconds))(t)
				lastRun[step] = seconds
			}
			want := 0.0
			for _, seconds := range lastRun {
				want += seconds / run.EndedAt.Sub(*run.StartedAt).Seconds()
			}
			t.Logf("reported %+v; by the script's times %.4f", *run.Goodput, want)
			if math.Abs(run.Goodput.Ratio-want) > 0.02 {
				t.Error("they are more than 2 points apart")
			}
		})
	}
}
