package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// tinyTorch stands in for PyTorch, whose import takes seconds. It starts the probe with none of its parts, and takes one step.
const tinyTorch = `
import sys
try:
    import ringside_probe
except ImportError:
    print("no probe")
else:
    ringside_probe.PARTS = tuple(sys.argv[1:])
    ringside_probe.parts.Part("test", None).on_report(lambda state: state.update(trains=True))
    ringside_probe.series.record_own(1, {"step_time": 0.5})
    if ringside_probe.identity.of_rank()["world_rank"] == 0:  # As in the real probe, one rank reports the run's series.
        ringside_probe.series.record_run(1, {"lr": 0.25})
`

func writeTinyTraining(c *testcluster.Cluster) {
	write(c.Machine, "code/torch.py", tinyTorch)
	write(c.Machine, "code/train.py", "import torch")
}

// wantProbedRanks checks which world ranks have the probe's step_time.
func wantProbedRanks(t *testing.T, c *testcluster.Cluster, run spec.Run, want ...int) {
	t.Helper()
	var got []int
	for rank := range run.Spec.Ranks() {
		query := client.MetricQuery{Names: []string{spec.SeriesStepTime}, Rank: &rank}
		if len(testcluster.Must(c.Client.Metrics(c.Context(), run.ID, query))(t).Series) > 0 {
			got = append(got, rank)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the world ranks %v have step times, want %v:\n%s", got, want, c.Log(run, client.LogQuery{}))
	}
}

func TestTheProbeReachesRanksUnderEveryLaunch(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "mpirun")
	c := pythonCluster(t)
	writeTinyTraining(c)
	for _, keys := range []string{
		"command: [python, train.py]",
		"wrapper: [sh, -c, '\"$@\"; true', wrapper], command: python train.py",
		"launch: per_node, command: 'for i in 0 1; do RANK=$((2 * NODE_RANK + i)) python train.py & done; wait'",
		"launch: leader, command: " + mpirun + " python train.py",
		"launch: leader, command: " + mpirun + " -x PYTHONPATH -x RINGSIDE_PROBE_DIR -x RINGSIDE_PROBE_STEPS python train.py",
	} {
		run := c.Finish(c.Submit("{kind: command, nodes: 2, ranks_per_node: 2, workdir: code, %s}", keys), spec.Succeeded)
		wantProbedRanks(t, c, run, 0, 1, 2, 3)
		if got := fmt.Sprint(c.Series(run, spec.SeriesLR), run.Warnings); got != "[{1 0.25}] []" {
			t.Errorf("with %s the learning rates and the warnings are %s, want one step and no warning", keys, got)
		}
	}
}

func TestAnUnchangedScriptUnderTorchrunHasEachRanksStepsAndPrintsNothingMore(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/train.py", `
import torch, torch.distributed as dist
dist.init_process_group("gloo")
weight = torch.nn.Parameter(torch.ones(1))
optimizer = torch.optim.SGD([weight], lr=0.1)
for _ in range(5):
    weight.sum().backward()
    dist.all_reduce(weight.grad)
    optimizer.step()
dist.destroy_process_group()
`)
	run := c.Finish(c.Submit("{kind: command, ranks_per_node: 2, launch: per_node, workdir: code, command: [torchrun, train.py]}"), spec.Succeeded)
	wantProbedRanks(t, c, run, 0, 1)
	if log := c.Log(run, client.LogQuery{}); log != "" || len(run.Warnings) > 0 {
		t.Errorf("the log is %q and the warnings are %v, want none", log, run.Warnings)
	}
}

func TestTheProbeKeepsPythonsPathAndCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	writeTinyTraining(c)
	for _, name := range []string{"worker", "spec"} {
		write(c.Machine, name+"/sitecustomize.py", fmt.Sprintf("print('customized by the %s')", name))
	}
	c.StartWorkerWith("node-3", []string{"PYTHONPATH=" + c.Home + "/worker"})
	finish := func(keys string) (spec.Run, string) {
		run := c.Finish(c.Submit("{kind: command, hosts: [node-3], workdir: code, command: [python, train.py], %s}", keys), spec.Succeeded)
		return run, c.Log(run, client.LogQuery{Rank: new(0)})
	}
	for keys, want := range map[string]string{"": "worker", "env: {PYTHONPATH: " + c.Home + "/spec}": "spec"} {
		run, log := finish(keys)
		wantProbedRanks(t, c, run, 0)
		if want := "customized by the " + want + "\n"; log != want {
			t.Errorf("the log is %q, want %q", log, want)
		}
	}
	run, log := finish("probe: false")
	wantProbedRanks(t, c, run)
	wantText(t, log, "no probe")

	run = c.AwaitState(c.Submit("{kind: command, workdir: code, command: [sleep, 1000]}"), spec.Running)
	wantText(t, c.MustRun("exec", run.ID, "--", "python", "train.py"), "no probe")
}

func TestAPartOfTheProbeThatFailsIsAWarningAndNoMore(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	writeTinyTraining(c)
	run := c.Finish(c.Submit("{kind: command, nodes: 2, workdir: code, command: [python, train.py, missing_part]}"), spec.Succeeded)
	wantProbedRanks(t, c, run, 0, 1)
	if len(run.Warnings) != 1 || !strings.Contains(run.Warnings[0].Evidence, "missing_part") {
		t.Errorf("the warnings are %+v, want one that names the part", run.Warnings)
	}
	if log := c.Log(run, client.LogQuery{}); log != "" {
		t.Errorf("the log is %q, want none", log)
	}
}

func TestTheProbesStepsDoNotKeepARunFromStalling(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	write(c.Machine, "code/steps.sh", `for i in $(seq 100000); do echo "{\"steps\": [$i], \"run\": {\"lr\": [1]}}" >>$RINGSIDE_PROBE_STEPS; sleep 0.05; done`)
	run := c.Finish(c.Submit("{kind: command, stall_timeout: 1s, timeout: 60s, workdir: code, command: [sh, steps.sh]}"), spec.Failed)
	if run.Cause.Code != spec.CauseStalled || len(c.Series(run, spec.SeriesLR)) == 0 {
		t.Errorf("the run ended with %q and has %d steps, want a stall and some", run.Reason, len(c.Series(run, spec.SeriesLR)))
	}
}

func TestTheProbeWorksForRanksOfAnotherAccount(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3" // The tests' own may lie in root's home.
	if _, err := os.Stat(python); err != nil || os.Geteuid() != 0 {
		testenv.Missing(t, "root, and "+python)
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	admitOtherAccounts(c.Machine)
	c.WorkerPrefix = []string{"sh", "-c", `umask 077 && exec "$@"`, "sh"}
	c.StartWorker("node-1", "--run-as", "daemon")
	writeTinyTraining(c)
	run := c.Finish(c.Submit("{kind: command, workdir: code, command: [%s, train.py, missing_part]}", python), spec.Succeeded)
	wantProbedRanks(t, c, run, 0)
	wantText(t, fmt.Sprint(run.Warnings), "missing_part")
}

func TestRanksAnswerForTheirStacksAfterTheirWorkerRestarts(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	writeTinyTraining(c)
	write(c.Machine, "code/train.py", "import time, torch\ndef load():\n    print('loading')\n    time.sleep(1000)\nload()")
	run := c.Submit("{kind: command, nodes: 2, workdir: code, command: [python, train.py]}")
	c.AwaitLog(run, "loading", 2)
	c.Workers["node-2"].Kill()
	c.StartWorker("node-2")
	stacks := decode[spec.Stacks](t, c.MustRun("stacks", run.ID, "--json"))
	if len(stacks.Stacks) != 1 || len(stacks.Stacks[0].WorldRanks) != 2 || stacks.Stacks[0].Frames[0].Function != "load" {
		t.Errorf("got %+v, want both ranks in load", stacks)
	}
}
