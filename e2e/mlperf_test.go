package e2e

import (
	"bytes"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"ringside/internal/oracle"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

const mlperfConverter = "examples/convert_mlperf_hdf5.py"

// pickleAsMLPerfDoes pickles a folder's variables.npz with protocol 2 and NumPy 1, whose modules have other names.
func pickleAsMLPerfDoes(t *testing.T, dir string) {
	t.Helper()
	python := filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_OLD_PYTHON", "a Python with NumPy 1"), "bin", "python")
	cmd := exec.Command(python, "-c", `import numpy, pickle
variables = {name: array[()] for name, array in numpy.load("variables.npz").items()}
with open("model.ckpt-28252.tf_pickled", "wb") as file:
    pickle.dump(variables, file, protocol=2)`)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("pickle the variables: %v\n%s", err, output)
	}
}

// makeMLPerfFolder lays out rows and a Hugging Face model as MLPerf does, and returns the model's loss on the rows.
func makeMLPerfFolder(t *testing.T, root, rows string) float64 {
	t.Helper()
	phase1 := filepath.Join(root, "phase1")
	hdf5 := filepath.Join(root, "hdf5")
	for _, dir := range []string{phase1, filepath.Join(hdf5, "training-2")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	mustRunScript(t, hdf5, "e2e/testdata/mlperf_shards.py", rows)
	for from, to := range map[string]string{"padded": "eval", "varlength": "training-2/hdf5_2_shards_varlength"} {
		if err := os.Rename(filepath.Join(hdf5, from), filepath.Join(hdf5, to)); err != nil {
			t.Fatal(err)
		}
	}
	loss := decode[float64](t, mustRunScript(t, phase1, "e2e/testdata/mlperf_model.py", rows))
	pickleAsMLPerfDoes(t, phase1)
	return loss
}

func TestMLPerfsFolderConvertsToWhatTheExampleNeedsAndGivesTheModelsLoss(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("PyTorch takes seconds to start")
	}
	root := t.TempDir()
	converted := t.TempDir()
	want := makeMLPerfFolder(t, root, filepath.Join(oracle.Load(t, oracle.BERT).Dir, "data.safetensors"))
	mustRunScript(t, root, mlperfConverter, root, converted, "--tokens=32", "--masked=6")

	text := testcluster.Must(os.ReadFile(example("mlperf-bert.yaml")))(t)
	specFile := filepath.Join(root, "mlperf-bert.yaml")
	if err := os.WriteFile(specFile, bytes.ReplaceAll(text, []byte("/data/bert"), []byte(converted)), 0o644); err != nil {
		t.Fatal(err)
	}
	// Two ranks with the example's batch size take all 32 rows in one step.
	c := testcluster.Start(t, testcluster.Options{})
	run := submitFile(t, c, spec.Succeeded, specFile, "device=cpu", "ranks_per_node=1", "train.grad_accumulation=1", "train.steps=1",
		"train.precision=fp32", "train.loss_scale=null", "train.config="+filepath.Join(root, "phase1", "bert_config.json"))
	got := float64(c.Series(run, spec.SeriesLoss)[0].Value)
	t.Logf("the first loss is %.8f, and Hugging Face's %.8f", got, want)
	if !(math.Abs(got-want) <= 1e-6*want) {
		t.Error("the losses differ by more than one part in a million")
	}
}

func TestMLPerfConverterLoadsOnlyArraysAndRefusesBadFiles(t *testing.T) {
	t.Parallel()
	o := oracle.Load(t, oracle.BERT)
	dir := t.TempDir()
	mustRunScript(t, dir, "e2e/testdata/mlperf_shards.py", filepath.Join(o.Dir, "data.safetensors"))
	mustRunScript(t, dir, "e2e/testdata/mlperf_converter.py", filepath.Join(o.Dir, "init.safetensors"))
}
