package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

var examples = inCheckout("examples/sbatch")

// trainingScripts each have their first rank print 20 steps.
var trainingScripts = []struct {
	script string
	// python is the variable that names its environment.
	python string
	// ready is what each world rank prints.
	ready string
	// recorded counts the processes that call python or a launcher by its name.
	recorded, ranks int
	// derivedFromID has the variables that the script computes from its job's id.
	derivedFromID []string
}{
	{"torchrun.sbatch", "RINGSIDE_TEST_PYTHON", "is ready", 2, 4, nil},
	{"task-per-gpu.sbatch", "RINGSIDE_TEST_PYTHON", "is ready", 4, 4, []string{"MASTER_PORT"}},
	{"lightning.sbatch", "RINGSIDE_TEST_PYTHON", "is ready, by SLURMEnvironment", 2, 2, nil},
	{"accelerate.sbatch", "RINGSIDE_TEST_PYTHON", "is ready", 2, 2, nil},
	{"deepspeed.sbatch", deepSpeedPython, "is ready", 1, 2, nil},
}

// deepSpeedPython is optional, also in CI: conda-forge's DeepSpeed does not run without a GPU.
const deepSpeedPython = "RINGSIDE_TEST_DEEPSPEED_PYTHON"

// trains reports whether a script's programs run under Ringside. They do under Slurm too only in the long form,
// since PyTorch is slow to start. Programs that do not run record their variables, and exit.
func trains(script string) bool {
	switch script {
	case "deepspeed.sbatch":
		return os.Getenv(deepSpeedPython) != ""
	case "accelerate.sbatch", "task-per-gpu.sbatch":
		return testenv.Full()
	}
	return true
}

func TestTheExamplesDoWhatTheyDoUnderSlurm(t *testing.T) {
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	python := filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with PyTorch"), "bin")
	onBoth(t, func(site *site, slurm *realSlurm, ours *ringside) {
		for _, test := range trainingScripts {
			t.Run(test.script, func(t *testing.T) {
				recorded := submission{folder: examples, command: "sbatch " + test.script}
				trained := recorded
				if trains(test.script) {
					trained.programs = filepath.Join(testenv.NeedDir(t, test.python, "a Python for "+test.script), "bin")
				}
				if testenv.Full() {
					recorded = trained
				}
				want := site.submit(t, slurm, recorded)
				wantFromSlurm(t, want, test.recorded, nil)
				got := site.submit(t, ours, trained)
				wantSameJobs(t, got, want, test.derivedFromID...)
				if t.Failed() {
					t.Log(allText(got))
				}
				if trained.programs != "" {
					wantTraining(t, ours.cluster.ForSubtest(t), got, test.ranks, test.ready)
				}
				if recorded.programs != "" {
					wantSameLosses(t, got, want)
				}
			})
		}

		t.Run("array.sbatch in chain.sh", func(t *testing.T) {
			what := submission{folder: examples, command: "./chain.sh", programs: python}
			want := site.submit(t, slurm, what)
			wantFromSlurm(t, want, 6, nil)
			got := site.submit(t, ours, what)
			// A job of one node that follows another goes to whichever node is free first.
			wantSameJobs(t, got, want, "REAL_HOST", "HOSTNAME", "SLURMD_NODENAME", "SLURM_NODELIST", "SLURM_JOB_NODELIST")
			wantSameText(t, got, want)
		})

		t.Run("requeue.sbatch", func(t *testing.T) {
			what := submission{folder: examples, command: "sbatch requeue.sbatch --steps 1000000 --pause 0.05", programs: python, meanwhile: warnThenCancel}
			want := site.submit(t, slurm, what)
			wantFromSlurm(t, want, 2, map[string]string{"requeue": "cancelled"})
			wantSameJobs(t, site.submit(t, ours, what), want)
		})
	})
}

// warnThenCancel waits for the job to train, to requeue itself at its signal, and to resume with its output kept.
func warnThenCancel(t *testing.T, s scheduler, id, dir string) {
	await := func(texts ...string) {
		t.Helper()
		for _, text := range texts {
			testenv.Eventually(t, "the job has printed "+text, func() bool {
				output, _ := os.ReadFile(filepath.Join(dir, "requeue-"+id+".out"))
				return strings.Contains(string(output), text)
			})
		}
	}
	defer s.cancel(t, id)
	await("step 3 loss")
	s.warn(t, id)
	await("restart 1\n", "resuming after step", "restart 0\n", "time is nearly up\n")
}

// wantTraining checks what Ringside adds to a batch job: a curve, and a probe in each world rank.
func wantTraining(t *testing.T, c *testcluster.Cluster, got outcome, ranks int, ready string) {
	t.Helper()
	run := c.Finish(spec.Run{ID: got.jobs[0].id}, spec.Succeeded)
	for rank := range ranks {
		line := fmt.Sprintf("rank %d of %d %s", rank, ranks, ready)
		if !strings.Contains(allText(got), line) {
			t.Errorf("no file has %q:\n%s", line, allText(got))
		}
		if log := c.Log(run, client.LogQuery{}); strings.Count(log, line) != 1 {
			t.Errorf("the log does not have %q once:\n%s", line, log)
		}
	}
	loss := c.Series(run, spec.SeriesLoss)
	if len(loss) != 20 || loss[19].Step != 20 || loss[19].Value > loss[0].Value/2 {
		t.Errorf("got the losses %v, want 20 that fall", loss)
	}
	times := testcluster.Must(c.Client.RankTimes(c.Context(), run.ID))(t)
	if len(times.Ranks) != ranks {
		t.Errorf("the probe timed %+v, want %d world ranks", times.Ranks, ranks)
	}
	for _, timed := range times.Ranks {
		if want := nodeNames[timed.WorldRank*len(nodeNames)/ranks]; timed.Node != want {
			t.Errorf("world rank %d is on %q, want %s", timed.WorldRank, timed.Node, want)
		}
	}
	if len(run.Warnings) > 0 {
		t.Errorf("got the warnings %+v, want none", run.Warnings)
	}
}

func wantSameLosses(t *testing.T, got, slurm outcome) {
	t.Helper()
	_, last, _ := strings.Cut(allText(slurm), "step 20 loss ")
	last, _, _ = strings.Cut(last, "\n")
	if last == "" || !strings.Contains(allText(got), "step 20 loss "+last) {
		t.Errorf("under Slurm the last loss is %q, but Ringside's job wrote:\n%s", last, allText(got))
	}
}
