package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// loggersCluster has wandb, MLflow and TensorBoard on its workers' PATH. They keep their records in the work folder.
func loggersCluster(t *testing.T) *testcluster.Cluster {
	t.Helper()
	return clusterWithPython(t, "RINGSIDE_TEST_LOGGERS_PYTHON", "a Python with wandb and MLflow", testenv.OfflineLoggers(t)...)
}

// wantScriptsPoints runs a script of testdata, and compares the run's series with those that the script has saved.
func wantScriptsPoints(t *testing.T, c *testcluster.Cluster, nodes int, script, args string) spec.Run {
	t.Helper()
	write(c.Machine, "code/train.py", readFile(t, "testdata/"+script))
	const template = "{kind: command, nodes: %d, workdir: code, command: 'python train.py %s', expect: [{metric: {name: tflops, max: 200}}]}"
	run := c.Finish(c.Submit(template, nodes, args), spec.Succeeded)
	// Each rank logs 100 more than its number, so the last is nearest to the bound.
	if want := fmt.Sprint(100 + nodes - 1); !strings.HasPrefix(run.Checks[0].Detail, want+" at step") {
		t.Errorf("the check says %q, want the last rank's %s", run.Checks[0].Detail, want)
	}
	for name, want := range decode[map[string][]spec.Point](t, string(c.Artifact(run, "points.json"))) {
		if got := c.Series(run, name); len(want) == 0 || !slices.EqualFunc(got, want, isSamePoint) {
			t.Errorf("with %s the series %s is\n%v, and the script computed\n%v", args, name, got, want)
		}
	}
	if len(run.Warnings) > 0 {
		t.Errorf("got the warnings %+v, want none", run.Warnings)
	}
	if t.Failed() {
		t.Log(c.Log(run, client.LogQuery{}))
	}
	return run
}

// isSamePoint allows for float32, but not for the few digits of a printed value.
func isSamePoint(a, b spec.Point) bool {
	return a.Step == b.Step && math.Abs(float64(a.Value-b.Value)) <= 1e-6*math.Abs(float64(b.Value))
}

func TestTrainerGivesOneExactCurveThoughItPrintsAndLogsToThreeLibraries(t *testing.T) {
	t.Parallel()
	c := loggersCluster(t)
	run := wantScriptsPoints(t, c, 1, "reports_trainer.py", "wandb mlflow tensorboard")
	var steps []int64
	for _, point := range c.Series(run, spec.SeriesLoss) {
		steps = append(steps, point.Step)
	}
	if got := fmt.Sprint(steps); got != "[5 10 15]" {
		t.Errorf("the loss has the steps %s, want 5, 10 and 15", got)
	}
}

func TestLightningGivesItsWholeCurveUnderBothBarsWithNoLogger(t *testing.T) {
	t.Parallel()
	wantScriptsPoints(t, loggersCluster(t), 1, "reports_lightning.py",
		"lightning.pytorch:RichProgressBar: lightning.pytorch:TQDMProgressBar: pytorch_lightning:RichProgressBar: pytorch_lightning:TQDMProgressBar:")
}

func TestTrainerAndLightningGiveTheirCurvesOnTwoNodesAndBesideLoggers(t *testing.T) {
	t.Parallel()
	if !testenv.Full() {
		t.Skip("set RINGSIDE_TEST_FULL")
	}
	c := pythonCluster(t)
	wantScriptsPoints(t, c, 2, "reports_trainer.py", "")
	wantScriptsPoints(t, c, 2, "reports_lightning.py", "pytorch_lightning:TQDMProgressBar:")
	wantScriptsPoints(t, loggersCluster(t), 1, "reports_lightning.py", "lightning.pytorch:TQDMProgressBar:WandbLogger,MLFlowLogger,TensorBoardLogger")
}

func TestWhatARankLogsJustBeforeItIsKilledArrivesAndIsJudged(t *testing.T) {
	t.Parallel()
	c := loggersCluster(t)
	write(c.Machine, "code/train.py", `
import os, signal, torch, wandb
wandb.init(mode="disabled")
for step in (10, 20):
    print(f"step {step} loss 9 lr {step}")
    wandb.log({"train/loss": torch.tensor(1 / step), "global_step": step})
    wandb.log({"lr": step, "tokens": 8})
wandb.log({"train/loss": float("nan")}, step=30)
os.kill(os.getpid(), signal.SIGKILL)
`)
	run := c.Finish(c.Submit("{kind: command, workdir: code, command: [python, train.py]}"), spec.Failed)
	if got, want := fmt.Sprintf("%.2v", c.Series(run, spec.SeriesLoss)), "[{10 0.1} {20 0.05} {30 NaN}]"; got != want {
		t.Errorf("the loss is %s, want %s", got, want)
	}
	for name, want := range map[string]string{"lr": "[{10 10} {20 20}]", "tokens": "[{1 8} {3 8}]"} {
		if got := fmt.Sprint(c.Series(run, name)); got != want {
			t.Errorf("%s, which wandb got without a step, is %s, want %s", name, got, want)
		}
	}
	if !slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Code == spec.CauseNonfiniteLoss }) {
		t.Errorf("got the warnings %+v, want one of the NaN", run.Warnings)
	}
}
