package probe_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/verdict"
	"ringside/verdict/pace"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// timedJob runs scripts of testdata under the probe, and reads what it writes.
type timedJob struct {
	t              *testing.T
	python, folder string
}

// onEachPyTorch runs a test on the newest PyTorch and, if withOldest is true, on the oldest.
func onEachPyTorch(t *testing.T, withOldest bool, test func(*testing.T, timedJob)) {
	for name, variable := range map[string]string{"new": "RINGSIDE_TEST_PYTHON", "old": "RINGSIDE_TEST_OLD_PYTHON"} {
		t.Run(name, func(t *testing.T) {
			if name == "old" && !withOldest {
				t.Skip("runs with RINGSIDE_TEST_FULL")
			}
			t.Parallel()
			test(t, newTimedJob(t, variable))
		})
	}
}

func newTimedJob(t *testing.T, variable string) timedJob {
	return timedJob{t, pythonIn(t, variable), t.TempDir()}
}

func (j timedJob) command(rank int, script string, args ...string) *exec.Cmd {
	command := exec.CommandContext(j.t.Context(), j.python, append([]string{filepath.Join("testdata", script)}, args...)...)
	command.Env = append(scriptEnvironment(probeVariables(j.folder)...), fmt.Sprintf("RANK=%d", rank))
	command.Stderr = j.t.Output()
	return command
}

func (j timedJob) output(command *exec.Cmd) []byte {
	j.t.Helper()
	output, err := command.Output()
	if err != nil {
		j.t.Fatalf("%v: %v", command.Args, err)
	}
	return output
}

func (j timedJob) snapshot() ranks.Snapshot {
	j.t.Helper()
	node := ranks.Node{Name: "node-1"}
	for _, state := range statesIn(j.t, j.folder) {
		if problem := state.Off["steps"] + state.Off["timing"]; problem != "" {
			j.t.Fatalf("rank %d's probe failed: %s", state.WorldRank, problem)
		}
		node.Summary.Ranks = append(node.Summary.Ranks, state.RankReport)
	}
	return ranks.Join([]ranks.Node{node})
}

// median is that of a rank's own series, from the first step to the last.
func (j timedJob) median(rank int, name string, first, last int64) float64 {
	j.t.Helper()
	var values []float64
	for _, steps := range decodeLines[wire.ProbeSteps](j.t, contentsOf(j.t, filepath.Join(j.folder, "steps"))) {
		for i, value := range steps.Own[name] {
			if steps.WorldRank == rank && value != nil && steps.Steps[i] >= first && steps.Steps[i] <= last {
				values = append(values, float64(*value))
			}
		}
	}
	if len(values) != int(last-first+1) {
		j.t.Fatalf("rank %d has %d values of %s for steps %d to %d", rank, len(values), name, first, last)
	}
	return verdict.Median(values)
}

func TestStepsAreCountedAsTheScriptWould(t *testing.T) {
	t.Parallel()
	want := map[string]string{
		"accumulation":                   "A.A.",
		"two_optimizers":                 "A.BAB.AB.",
		"one_that_comes_seldom":          "A.A.A.BA.A.A.B",
		"one_that_replaces_another":      "A.A.B.B.B.",
		"a_new_one_for_each_step":        "A.A.A.",
		"closures":                       "A.A.",
		"a_closure_that_is_called_often": "A.",
		"a_subclass":                     "A.A.",
		"a_scheduler_and_a_copy":         "A.A.",
		"a_step_that_raises":             "A.",
		"zero_redundancy":                "A.A.",
		"an_overflow":                    "A..A.",
		"errors":                         "",
	}
	onEachPyTorch(t, true, func(t *testing.T, job timedJob) {
		var got map[string]string
		if err := json.Unmarshal(job.output(job.command(0, "count_steps.py")), &got); err != nil {
			t.Fatal(err)
		}
		// An old PyTorch has no GradScaler or ZeroRedundancyOptimizer.
		if len(got) < len(want)-2 {
			t.Errorf("got %d cases, want %d", len(got), len(want))
		}
		for name, events := range got {
			if events != want[name] {
				t.Errorf("%s: got %q, want %q", name, events, want[name])
			}
		}
	})
}

func TestCompiledStepsAreCountedAndCompileAsWithoutTheProbe(t *testing.T) {
	t.Parallel()
	job := newTimedJob(t, "RINGSIDE_TEST_PYTHON")
	bare := job.command(0, "compiled_steps.py")
	bare.Env = append(bare.Env, "PYTHONPATH=")
	want := job.output(bare)
	if got := job.output(job.command(0, "compiled_steps.py")); !bytes.Equal(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := job.snapshot().Ranks[0].Step; got != 16 {
		t.Errorf("got %d steps, want 16", got)
	}
}

func TestTheGPUClockAndTheWindowsOnModelledTimes(t *testing.T) {
	t.Parallel()
	job := newTimedJob(t, "RINGSIDE_TEST_PYTHON")
	job.output(job.command(0, "gpu_clock.py"))
}

func TestRanksWaitForTheLateOneAndTheVerdictNamesIt(t *testing.T) {
	onEachPyTorch(t, testenv.Full(), func(t *testing.T, job timedJob) {
		const late = 2
		stop := filepath.Join(job.folder, "stop")
		var printed bytes.Buffer
		ended := make(chan error, 4)
		for rank := range 4 {
			command := job.command(rank, "wait_for_rank.py", stop)
			if rank == 0 {
				command.Stdout = &printed
			}
			go func() { ended <- command.Run() }()
		}
		// Importing each way of training takes long on a busy machine.
		for _, step := range []int64{0, 1, 20, 35} {
			testenv.Eventually(t, fmt.Sprintf("step %d", step), func() bool {
				all := job.snapshot().Ranks
				return len(ended) > 0 || (len(all) > 0 && all[0].Step >= step)
			})
		}
		var cause *spec.Cause
		testenv.Eventually(t, "a rank is named, or one ends", func() bool {
			cause = pace.Judge(job.snapshot())
			return len(ended) > 0 || (cause != nil && *cause.Step > 60)
		})
		if err := os.WriteFile(stop, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		for range 4 {
			if err := <-ended; err != nil {
				t.Fatal(err)
			}
		}
		if cause == nil || cause.WorldRank == nil || *cause.WorldRank != late || !strings.HasSuffix(cause.Evidence, "goes to computing") {
			t.Errorf("got %+v, want rank %d named for computing", cause, late)
		}
		for line := range strings.Lines(printed.String()) {
			var name string
			var last int64
			if _, err := fmt.Sscan(line, &name, &last); err != nil {
				t.Fatalf("read %q: %v", line, err)
			}
			job.expectWaitsFor(late, name, last)
		}
	})
}

// expectWaitsFor checks the three steps up to last, in which one rank was 100 ms late.
func (j timedJob) expectWaitsFor(late int, name string, last int64) {
	const half = 0.05
	median := func(rank int, series string) float64 { return j.median(rank, series, last-2, last) }
	for rank := range 4 {
		if wait := median(rank, spec.SeriesCommWait); rank != late && wait < half {
			j.t.Errorf("%s: rank %d waited %v s, want about 0.1", name, rank, wait)
		}
	}
	if work := median(late, spec.SeriesStepTime) - median(late, spec.SeriesCommWait); work < half {
		j.t.Errorf("%s: the late rank worked %v s, want about 0.1", name, work)
	}
	if wait := median(late, spec.SeriesDataWait); (wait > half) != (name == "ddp_with_late_data") {
		j.t.Errorf("%s: the late rank waited %v s for data", name, wait)
	}
	// The model has 280 parameters of 4 bytes.
	wantBytes := map[string]float64{"ddp": 1120, "plain_calls": 400 + 160}
	got := median(0, spec.SeriesCommBytes)
	if got == 0 {
		j.t.Errorf("%s: got no bytes", name)
	}
	if want, isKnown := wantBytes[name]; isKnown && got != want {
		j.t.Errorf("%s: got %v bytes, want %v", name, got, want)
	}
}
