package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// mpirun starts ranks as root, on any cores and over loopback.
const mpirun = "mpirun --allow-run-as-root --bind-to none --mca oob_tcp_if_include lo --mca rtc ^hwloc"

func TestAPreemptedHuggingFaceTrainerResumesOnOtherNodes(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/train.py", readFile(t, "testdata/hf_trainer.py"))
	// Accelerate would call the device cpu:0, onto which PyTorch cannot load an optimizer's state.
	run := c.Submit("{kind: command, nodes: 2, preemptible: true, workdir: code, env: {ACCELERATE_TORCH_DEVICE: cpu}, command: [python, train.py]}")
	// Loading transformers twice on two cores takes most of one wait's patience.
	c.AwaitLog(run, "resuming from None", 2)
	c.AwaitLog(run, "[0] {'loss'", 21)
	c.Submit("{kind: command, priority: 1, hosts: [node-1, node-2], ranks_per_node: 4, command: [sleep, 1000]}")
	c.StartWorker("node-3")
	c.StartWorker("node-4")
	run = c.Finish(run, spec.Succeeded)

	if nodes := []string{run.Ranks[0].Node, run.Ranks[1].Node}; run.Attempt != 2 || slices.Min(nodes) != "node-3" {
		t.Fatalf("attempt %d ran on %v, want the second on the new nodes", run.Attempt, nodes)
	}
	log := c.Log(run, client.LogQuery{Attempt: 2})
	if resumed, steps := strings.Count(log, "resuming from out/checkpoint-"), strings.Count(log, "[0] {'loss'"); resumed != 2 || steps > 40 {
		t.Errorf("%d ranks resumed and took %d steps, want 2 and at most 40:\n%s", resumed, steps, log)
	}
	c.MustRun("download", run.ID, "--to", "got")
	wantText(t, readFile(t, c.Home, "got/workdir/out/model.safetensors"), "classifier.weight")
	wantText(t, readFile(t, c.Home, "got/workdir/out/checkpoint-60/trainer_state.json"), `"global_step": 60`, "\"step\": 1\n")
}

func TestLightningStartsItsOwnProcessesUnderPerNode(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	write(c.Machine, "code/fit.py", readFile(t, "testdata/lightning_fit.py"))
	run := c.Finish(c.Submit("{kind: command, nodes: 2, ranks_per_node: 2, launch: per_node, timeout: 80s, workdir: code, command: [python, fit.py]}"), spec.Succeeded)
	wantText(t, c.Log(run, client.LogQuery{}), "rank 0 of 4 trains", "rank 1 of 4 trains", "rank 2 of 4 trains", "rank 3 of 4 trains")
}

func TestAccelerateFindsItsRankUnderMpirun(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "mpirun")
	c := pythonCluster(t)
	write(c.Machine, "code/main.py", `
import accelerate
state = accelerate.PartialState(cpu=True)
print(f"process {state.process_index} of {state.num_processes}, local {state.local_process_index}.")
state.wait_for_everyone()
`)
	run := c.Finish(c.Submit(`{kind: command, ranks_per_node: 2, launch: leader, timeout: 60s, workdir: code,
		command: %s python main.py}`, mpirun), spec.Succeeded)
	wantText(t, c.Log(run, client.LogQuery{}), "process 0 of 2, local 0.", "process 1 of 2, local 1.")
}

func TestATorchrunThatDoesNotFitItsRunIsNamed(t *testing.T) {
	t.Parallel()
	c := pythonCluster(t)
	wantExit(t, c.Run("run", "--nodes", "2", "--launch", "per_node", "--", "torchrun", "--standalone", "train.py"), 2, "remove --standalone")

	write(c.Machine, "code/go.sh", `torchrun "$@" --no-python sleep 1000`)
	hung := c.Submit("{kind: command, nodes: 2, launch: per_node, workdir: code, command: [sh, go.sh, --standalone]}")
	twice := c.Submit("{kind: command, nodes: 2, workdir: code, command: [sh, go.sh]}")
	wantCause(t, c.Finish(hung, spec.Failed), spec.CauseBadInput, -1, "torchrun --standalone")
	twice = c.AwaitRun(twice, "has a warning", func(run spec.Run) bool { return len(run.Warnings) > 0 })
	if len(twice.Warnings) != 1 || twice.Warnings[0].Code != spec.CauseSeparateCopies {
		t.Errorf("the warnings are %+v, want one of separate copies", twice.Warnings)
	}
}

func TestAPathThatGitignoreLeftOutIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	for name, text := range map[string]string{
		".git/HEAD": "", ".gitignore": "*.json\r\n", "code/.gitignore": "data/\n/tool\n", "code/data/train.txt": "", "code/tool": "", "code/config.json": "",
	} {
		write(c.Machine, filepath.Join("repo", name), text)
	}
	const python = `echo "FileNotFoundError: [Errno 2] No such file or directory: '$PWD/%s'"; exit 1`
	for keys, want := range map[string]string{
		`requires: [{dir: data}], command: [true]`:                     `leaves out data, since .gitignore has "data/"`,
		`command: [./tool]`:                                            `leaves out tool, since .gitignore has "/tool"`,
		`command: [cat, data/train.txt]`:                               `leaves out data/train.txt, since .gitignore has "data/"`,
		fmt.Sprintf("command: %q", fmt.Sprintf(python, "config.json")): `leaves out config.json, since .gitignore has "*.json"`,
		fmt.Sprintf("command: %q", fmt.Sprintf(python, "typo.txt")):    "",
	} {
		cause := c.Finish(c.Submit("{kind: command, workdir: repo/code, %s}", keys), spec.Failed).Cause
		if !strings.Contains(cause.Evidence, want) || want == "" && strings.Contains(cause.Evidence, ".gitignore") {
			t.Errorf("with %s the evidence is %q, want %q", keys, cause.Evidence, want)
		}
	}
}
