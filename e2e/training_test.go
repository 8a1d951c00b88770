package e2e

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/oracle"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

func TestWeightsMoveBothWaysBetweenPyTorchAndRingside(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("PyTorch takes seconds to start")
	}
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	mustRunScript(t, c.Home, "e2e/testdata/torch_models.py", "start")
	run := c.Finish(c.Submit(`{kind: train, train: {model: resnet18, config: {width: 3}, init: init.safetensors, batch_size: 9, steps: 3,
		data: {path: rows.safetensors}, eval: {path: rows.safetensors}, activation_checkpointing: true, max_grad_norm: 2,
		optimizer: {name: adamw, lr: 1e-4, eps: 1e-3, weight_decay: 3}}}`), spec.Succeeded)
	if err := os.WriteFile(filepath.Join(c.Home, "model.safetensors"), c.Artifact(run, "model.safetensors"), 0o644); err != nil {
		t.Fatal(err)
	}
	torch := decode[map[string]float64](t, mustRunScript(t, c.Home, "e2e/testdata/torch_models.py", "judge"))
	t.Log(torch)
	if !(torch["update"] < 2e-3 && torch["statistics"] < 1e-4 && torch["batches"] == 3) {
		t.Errorf("PyTorch finds %v", torch)
	}
	for _, name := range []string{spec.SeriesEvalLoss, spec.SeriesEvalAccuracy} {
		if got := float64(c.Series(run, name)[0].Value); !(math.Abs(got-torch[name]) <= 1e-4*torch[name]) {
			t.Errorf("%s is %g, and PyTorch's with the saved model %g", name, got, torch[name])
		}
	}
}

func TestBothLayoutsOfMLPerfsShardsConvertAndTrain(t *testing.T) {
	t.Parallel()
	o := oracle.Load(t, oracle.BERT)
	c := testcluster.Start(t, testcluster.Options{})
	mustRunScript(t, c.Home, "e2e/testdata/mlperf_shards.py", filepath.Join(o.Dir, "data.safetensors"))
	for _, layout := range []string{"padded", "varlength"} {
		folder := filepath.Join(c.Home, "converted", layout)
		wantText(t, mustRunScript(t, c.Home, mlperfConverter, layout, folder, "--tokens=40", "--masked=7"), "part_0.safetensors: 11 rows")
		if layout == "varlength" { // 40 is more than the model's positions
			wantText(t, submitFile(t, c, spec.Failed, o.SpecFile, "train.data.path="+folder).Reason, "rows of 40 tokens")
			mustRunScript(t, c.Home, mlperfConverter, layout, folder, "--tokens=32")
		}
		matchOracle(t, c, o, "train.data.path="+folder)
	}
	uploaded := c.Finish(c.Submit("{kind: train, nodes: 2, train: {model: bert, config: {vocab_size: 256, hidden_size: 8}, steps: 1, data: {path: converted/padded/}}}"), spec.Succeeded)
	wantText(t, c.Log(uploaded, client.LogQuery{}), "32 rows a step, of 32")
	for args, want := range map[string]string{
		"varlength out --tokens=9": "in row 0 of input_ids; raise --tokens",
		"converted out":            "has no .hdf5 or .h5 files",
		o.SpecFile + " out":        "cannot convert",
		"padded varlength out":     "Two shards have one name",
	} {
		if output, err := runScript(t, c.Home, mlperfConverter, strings.Fields(args)...); err == nil || !strings.Contains(output, want) || strings.Contains(output, "Traceback") {
			t.Errorf("%s gave %v:\n%s", args, err, output)
		}
	}
}

func TestEachDrillEndsAsItsExampleSays(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{})
	for fault, want := range map[string]string{
		spec.FaultNaNGrad:    "nonfinite-gradient on rank 1 (node-2): at step 5",
		spec.FaultBitFlip:    "replica-divergence on rank 1 (node-1): at step 5",
		spec.FaultHang:       "collective-timeout on rank 1 (node-2)",
		spec.FaultDropGrad:   "check-failed: gradient error",
		spec.FaultSkipUpdate: "check-failed: update error: 1 after",
	} {
		wantText(t, submitFile(t, c, spec.Failed, example("drills/"+fault+".yaml")).Reason, want)
	}
	if w := submitFile(t, c, spec.Succeeded, example("drills/slow.yaml")).Warnings; len(w) != 1 || w[0].Code != spec.CauseStraggler || *w[0].Rank != 1 || w[0].Node != "node-1" {
		t.Errorf("the slow drill warned of %+v", w)
	}
	if cause := submitFile(t, c, spec.Failed, example("drills/bit_flip.yaml"), "ranks_per_node=1").Cause; cause.Rank != nil || cause.Node != "" {
		t.Errorf("of two ranks that differ, one was blamed: %+v", cause)
	}
}

func TestTrainingExamplesRun(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("long arithmetic")
	}
	c := testcluster.Start(t, testcluster.Options{})
	if testenv.Full() {
		if accuracy := c.Series(submitFile(t, c, spec.Succeeded, example("resnet18-cosine.yaml")), spec.SeriesEvalAccuracy); len(accuracy) != 4 || accuracy[3].Value < 0.5 {
			t.Errorf("ResNet's accuracy on ten classes went %v", accuracy)
		}
	} else {
		submitFile(t, c, spec.Succeeded, example("resnet18-cosine.yaml"), "train.config.width=4", "train.steps=3")
	}
	run := submitFile(t, c, spec.Succeeded, example("mlperf-bert.yaml"), "device=cpu", "ranks_per_node=1", "train.steps=2", "train.batch_size=1",
		"train.config={vocab_size: 99, hidden_size: 8}", "train.init=null", "train.data=null", "train.eval.path=null", "train.checkpoint_dir="+t.TempDir())
	wantText(t, c.Log(run, client.LogQuery{}), `"key": "opt_lamb_beta_1", "value": 0.71`, `"key": "eval_accuracy"`, "checkpoint saved")

	// ResNet takes minutes at its full width, and a suite's settings go to all of its runs.
	suite := testcluster.Must(os.ReadFile(example("parity-matrix.yaml")))(t)
	if !testenv.Full() {
		suite = bytes.ReplaceAll(suite, []byte("model: resnet18"), []byte("model: resnet18, config: {width: 4}"))
	}
	if err := os.WriteFile(filepath.Join(c.Home, "suite.yaml"), suite, 0o644); err != nil {
		t.Fatal(err)
	}
	runs := decode[[]spec.Run](t, c.MustRun("submit", "--json", "suite.yaml"))
	if len(runs) != 9 {
		t.Errorf("the suite has %d runs, want 9", len(runs))
	}
	for _, run := range runs {
		if run.State != spec.Succeeded || len(run.Checks) != 4 {
			t.Errorf("%s %s with the checks %v, want a success with 4", run.Name, run.State, run.Checks)
		}
	}
}

func TestCUDATrainsInSixteenBitsAndRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	for _, train := range []string{"model: bert_classifier, zero: 3, precision: fp16", "model: resnet18, config: {width: 4}, zero: 1, precision: fp16, steps: 2"} {
		c.Finish(c.Submit("{kind: parity, nodes: 2, train: {%s, activation_checkpointing: true}}", train), spec.Succeeded)
	}
	run := c.Finish(c.Submit("{kind: train, train: {model: bert, config: {hidden_size: 16384, num_hidden_layers: 100}}}"), spec.Failed)
	wantText(t, run.Reason, "cuda-oom", "the model is too large for the device", "GiB for weights")
}
