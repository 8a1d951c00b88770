package e2e

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/oracle"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// submitFile runs ringside submit with settings, each KEY=VALUE, and returns the run, which must end in the given state.
func submitFile(t *testing.T, c *testcluster.Cluster, want spec.State, file string, settings ...string) spec.Run {
	t.Helper()
	args := []string{"submit", "--json", file}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	result := c.Run(args...)
	if result.Stdout == "" {
		t.Fatalf("%v: %s", settings, result.Stderr)
	}
	run := decode[spec.Run](t, result.Stdout)
	if run.State != want || (result.Code == 0) != (want == spec.Succeeded) {
		t.Fatalf("with %v the run %s, want %s, and submit exited with %d:\n%s", settings, run.State, want, result.Code, result.Stderr)
	}
	return run
}

// matchOracle runs an oracle's spec with settings, and judges its series and final weights.
func matchOracle(t *testing.T, c *testcluster.Cluster, o *oracle.Oracle, settings ...string) spec.Run {
	t.Helper()
	run := submitFile(t, c, spec.Succeeded, o.SpecFile, settings...)
	series := func(name string) []spec.Point { return c.Series(run, name) }
	if err := o.Compare(oracle.Run{Series: series, Model: c.Artifact(run, "model.safetensors")}); err != nil {
		t.Errorf("with %v: %v", settings, err)
	}
	return run
}

// matchOracleGradient judges the gradient of an oracle's first step.
func matchOracleGradient(t *testing.T, c *testcluster.Cluster, o *oracle.Oracle, settings ...string) {
	t.Helper()
	run := submitFile(t, c, spec.Succeeded, o.ProbeFile(t), settings...)
	if err := o.CompareProbe(c.Artifact(run, "model.safetensors")); err != nil {
		t.Errorf("with %v: %v", settings, err)
	}
}

// matchMLPOracle needs two nodes of two slots.
func matchMLPOracle(t *testing.T, c *testcluster.Cluster, device spec.DeviceKind) {
	o := oracle.Load(t, oracle.MLP)
	for ranks, settings := range map[int][]string{1: o.Split(1, 1), 2: nil, 4: o.Split(2, 2)} {
		run := matchOracle(t, c, o, settings...)
		if len(run.Ranks) != ranks || ranks*run.Spec.Train.BatchSize != 32 || run.Device != device {
			t.Errorf("with %v, %d ranks took %d rows each on %s", settings, len(run.Ranks), run.Spec.Train.BatchSize, run.Device)
		}
		matchOracleGradient(t, c, o, settings...)
	}
}

func TestSubmittedMLPMatchesPyTorchOnOneTwoAndFourRanks(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		matchMLPOracle(t, c, spec.DeviceCPU)
	})
}

// matchOracles needs two nodes of two slots. With RINGSIDE_TEST_FULL it runs each oracle's whole matrix.
func matchOracles(t *testing.T, c *testcluster.Cluster, device spec.DeviceKind) {
	for i, name := range oracle.Names() {
		o := oracle.Load(t, name)
		cases, split := o.Sample(), o.TensorParallel()
		if !testenv.Full() { // the engine's own tests go through more, without a cluster
			cases = [][]string{cases[i], cases[(i+len(cases)/2)%len(cases)]}
			split = split[:min(len(split), 2)]
		}
		for _, settings := range slices.Concat(cases, split) {
			if run := matchOracle(t, c, o, settings...); run.Device != device {
				t.Errorf("%s ran on %s", name, run.Device)
			}
			matchOracleGradient(t, c, o, settings...)
		}
	}
}

func TestSubmittedOraclesMatchPyTorch(t *testing.T) {
	t.Parallel()
	matchOracles(t, testcluster.Start(t, testcluster.Options{}), spec.DeviceCPU)
}

func TestCUDAOraclesMatchPyTorch(t *testing.T) { matchOracles(t, gpuCluster(t), spec.DeviceCUDA) }

func TestMLPMatchesPyTorchWithCurlAlone(t *testing.T) {
	t.Parallel()
	o := oracle.Load(t, oracle.MLP)
	testcluster.OnEachDatabase(t, testcluster.Options{}, func(t *testing.T, c *testcluster.Cluster) {
		text := readFile(t, o.SpecFile)
		for _, file := range []string{"init.safetensors", "data.safetensors"} {
			blob := decode[spec.Blob](t, curlAPI(t, c, "/blobs", "--data-binary", "@"+filepath.Join(o.Dir, file)))
			text = strings.Replace(text, file, blob.Ref, 1)
		}
		run := decode[spec.Run](t, curlAPI(t, c, "/runs", "--json", text))
		route := "/runs/" + run.ID
		testenv.Eventually(t, "the run ends", func() bool {
			run = decode[spec.Run](t, curlAPI(t, c, route))
			return run.State.Ended()
		})
		if run.State != spec.Succeeded {
			t.Fatalf("the run %s: %s", run.State, run.Reason)
		}
		series := func(name string) []spec.Point {
			return decode[spec.Metrics](t, curlAPI(t, c, route+"/metrics?name="+name)).Series[0].Points
		}
		if err := o.Compare(oracle.Run{Series: series, Model: []byte(curlAPI(t, c, route+"/artifacts/model.safetensors"))}); err != nil {
			t.Error(err)
		}
	})
}

// catchNaNGradient needs two nodes.
func catchNaNGradient(t *testing.T, c *testcluster.Cluster) {
	o := oracle.Load(t, oracle.MLP)
	run := submitFile(t, c, spec.Failed, o.SpecFile, "train.inject={step: 5, rank: 1, fault: nan_grad}")
	cause := run.Cause
	if cause == nil || cause.Code != spec.CauseNonfiniteGradient || cause.Rank == nil || cause.Step == nil {
		t.Fatalf("the cause is %+v", cause)
	}
	if *cause.Rank != 1 || cause.Node != "node-2" || *cause.Step != 5 || o.Grads[cause.Tensor] == nil {
		t.Errorf("blamed rank %d on %q at step %d, in %q", *cause.Rank, cause.Node, *cause.Step, cause.Tensor)
	}
	wantText(t, c.MustRun("show", run.ID), "nonfinite-gradient", "rank 1", "node-2", "step 5", cause.Tensor)

	wantText(t, curlAPI(t, c, fmt.Sprintf("/runs/%s/metrics?name=grad_norm", run.ID)), `[5,"NaN"]`)
	if counts := c.Series(run, spec.SeriesNonfiniteGrads); len(counts) != 5 || counts[3].Value != 0 || counts[4].Value < 1 {
		t.Errorf("nonfinite_grads is %v", counts)
	}
	var streamed []spec.Point
	for frame, err := range c.Client.Stream(c.Context(), run.ID, "") {
		if err != nil {
			t.Fatal(err)
		}
		if frame.Type == spec.FrameRun && decode[spec.Run](t, string(frame.Data)).State.Ended() {
			break
		}
		if frame.Type != spec.FrameMetrics {
			continue
		}
		for _, s := range decode[spec.Metrics](t, string(frame.Data)).Series {
			if s.Name == spec.SeriesGradNorm {
				streamed = append(streamed, s.Points...)
			}
		}
	}
	if len(streamed) != 5 || slices.IndexFunc(streamed, func(p spec.Point) bool { return math.IsNaN(float64(p.Value)) }) != 4 {
		t.Errorf("the websocket gave grad_norm as %v", streamed)
	}
}

func TestNaNGradientIsBlamedStoredAndServed(t *testing.T) {
	t.Parallel()
	testcluster.OnEachDatabase(t, testcluster.Options{}, catchNaNGradient)
}
