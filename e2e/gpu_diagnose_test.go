package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestASoundGPUFleetWithTwoNVLinkDomainsPassesEveryTest(t *testing.T) {
	f := newGPUFleet(t, "", 5, 2, 2)
	for name, domain := range map[string]float64{"node-1": 1, "node-2": 2, "node-3": 1, "node-4": 2, "node-5": 1} {
		f.hosts[name].Set("*", "nvlink_domain", domain)
	}
	f.startAll()
	run := f.wantVerdicts(f.submitDiagnosis(""), nil)
	var baselines []string
	for _, b := range run.Diagnosis.Baselines {
		baselines = append(baselines, fmt.Sprintf("%s %s %.0f", b.Path, b.Tier, b.BusBW))
	}
	want := []string{"network local 100", "network other-domain 100", "mlx5_0/1 local 50", "mlx5_0/1 other-domain 50", "mlx5_1/1 local 50", "mlx5_1/1 other-domain 50", "nvlink local 600"}
	if !slices.Equal(baselines, want) {
		t.Errorf("the baselines are %q, want %q", baselines, want)
	}
	gpus := run.Diagnosis.Nodes[0].GPUs
	if got := fmt.Sprintf("%.0f %.0f %.0f %d", gpus.TensorTFLOPS, gpus.HostGBps, gpus.PeerGBps, gpus.MemoryBytes>>20); got != "600 48 360 29" {
		t.Errorf("the imitated GPUs' figures, and the MiB tested of 32, are %s", got)
	}
	t.Log(f.Log(run, client.LogQuery{}))
}

func TestEachFaultOfAGPUIsNamedWithIt(t *testing.T) {
	f := startGPUFleet(t, 6, 3, 0)
	f.hosts["node-1"].Set(2, "bad_cell", 20<<20)
	f.hosts["node-2"].Set(1, "tensor_fault", 0x400)
	f.hosts["node-3"].Set(1, "pcie_width", 8)
	f.hosts["node-4"].Set(2, "nvlink_speed", 0.5)
	f.hosts["node-5"].Set(1, "copy_fault", 1)
	run := f.wantVerdicts(f.submitDiagnosis(""), map[string]string{
		"node-1": "wrong (GPU 2: 1 word of its memory did not keep a pattern",
		"node-2": "wrong (GPU 1: row 32 of a tensor-core product",
		"node-3": "slow (GPU 1: its PCIe link is x8 under load, where similar GPUs have x16; GPU 1: a copy from GPU 1 to the host ran at 24 GB/s, where 48",
		"node-4": "slow (GPU 2: a copy from GPU 1 to GPU 2 ran at 180 GB/s, where 360",
		"node-5": "wrong (GPU 1: a copy to the host and back was damaged",
	})
	if gpu := run.Diagnosis.Nodes[0].GPU; gpu == nil || *gpu != 2 {
		t.Errorf("node-1's verdict names the GPU %v, want 2", gpu)
	}
}

func TestASlowRailIsNamedAlsoBetweenNodesThatShareNVLink(t *testing.T) {
	f := newGPUFleet(t, "", 4, 2, 4) // two rails for each GPU
	for _, host := range f.hosts {
		host.Set("*", "nvlink_domain", 1)
	}
	f.hosts["node-2"].Set("mlx5_3", "speed", 0.7)
	f.startAll()
	run := f.wantVerdicts(f.submitDiagnosis(""), map[string]string{"node-2": "slow (port mlx5_3/1: with each of"})
	// The first figure is the rail's. The second is the whole node's, in which only a ring shows it.
	wantText(t, run.Diagnosis.Nodes[1].Detail, "35 GB/s, where 50 is typical", "140 GB/s, where 200 is typical")
}

func TestPairsAreJudgedWithinTheTopologyLabel(t *testing.T) {
	f := newGPUFleet(t, "", 4, 1, 0)
	for name, rack := range map[string]string{"node-1": "a", "node-2": "b", "node-3": "a", "node-4": "b"} {
		f.start(name, "--label", "rack="+rack)
	}
	d := f.wantVerdicts(f.submitDiagnosis(""), nil).Diagnosis
	if len(d.Pairs) < 4 {
		t.Fatalf("only these pairs were measured: %v", d.Pairs)
	}
	for _, pair := range d.Pairs {
		if sameRack := (pair.B-pair.A)%2 == 0; sameRack != (pair.Tier == spec.TierLocal) {
			t.Errorf("the pair %+v is in the wrong tier", pair)
		}
	}
}

func TestASoakNamesWhatGoesWrongWhileItLasts(t *testing.T) {
	f := startGPUFleet(t, 4, 2, 0)
	run := f.submitDiagnosis("soak: 8s, memory: 1M")
	f.AwaitLog(run, "the load is on", 4)
	f.hosts["node-1"].Set(1, "throttle", 0x20) // by software, for heat
	f.hosts["node-1"].Set(1, "temperature", 87)
	f.hosts["node-2"].Set(0, "tensor_fault", 1)
	f.hosts["node-3"].Set(1, "nvlink_errors", 500)
	run = f.wantVerdicts(run, map[string]string{
		"node-1": "slow (GPU 1: it was throttled for heat from",
		"node-2": "wrong (GPU 0: ",
		"node-3": "slow (GPU 1: it had 500 NVLink errors",
	})
	wantText(t, run.Diagnosis.Nodes[0].Detail, "reached 87 °C")
	wantText(t, run.Diagnosis.Nodes[1].Detail, "into the soak: the same tensor-core product gave another result")
}

func TestASoakOnCPUsLastsAsLongAsAsked(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{})
	run := c.Finish(c.Submit("{kind: diagnose, nodes: 2, diagnose: {soak: 3s}}"), spec.Succeeded)
	if took := run.EndedAt.Sub(*run.StartedAt); took.Seconds() < 3 {
		t.Errorf("it took %v", took)
	}
}

func TestANodeWhoseGPUCrashesOrCannotBeOpenedIsASuspectAndTheRestAreJudged(t *testing.T) {
	f := newGPUFleet(t, "", 6, 2, 0)
	f.hosts["node-1"].Set(1, "crash", 1)
	f.hosts["node-2"].Set(1, "open_error", 46)
	f.hosts["node-4"].Set(0, "clock", 0.5)
	for _, name := range []string{"node-1", "node-2", "node-4", "node-5"} {
		f.start(name)
	}
	f.startWith("node-3", []string{"RINGSIDE_STANDIN_FAIL=cuInit=802"})
	f.startWith("node-6", []string{"RINGSIDE_CUBLAS_LIBRARY=" + standin.Build(t).NVML})
	run := f.wantVerdicts(f.submitDiagnosis("drain: true"), map[string]string{
		"node-1": "dead (GPU 1: its test was killed by SIGKILL",
		"node-2": "dead (GPU 1: CUDA could not open GPU 1: CUDA_ERROR_DEVICE_UNAVAILABLE",
		"node-3": "dead (cuInit failed with CUDA_ERROR_SYSTEM_NOT_READY",
		"node-4": "slow (GPU 0: a matrix product ran at 25000 GFLOPS, where 50000",
		"node-6": "undecided (",
	})
	if want := []string{"node-1", "node-2", "node-3", "node-4"}; !slices.Equal(run.Suspects.Nodes, want) {
		t.Errorf("the suspects are %v, want %v", run.Suspects.Nodes, want)
	}
	if withheld := f.node("node-1").Withheld; !slices.Equal(withheld, []int{1}) {
		t.Errorf("node-1 withholds the slots %v, want that of its dead GPU", withheld)
	}
}

func TestADiagnosisOutlivesItsRanksAndItsLeader(t *testing.T) {
	testcluster.OnEachDatabase(t, testcluster.Options{Workers: 5, ServerArgs: []string{"--node-timeout", "2s"}}, func(t *testing.T, c *testcluster.Cluster) {
		run := c.AwaitState(c.Submit("{kind: diagnose, nodes: 5, diagnose: {soak: 3s, timeout: 2s}}"), spec.Running)
		c.AwaitLog(run, "a soak of", 1)
		if err := syscall.Kill(run.Ranks[0].PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		c.Workers["node-4"].Kill()
		run = c.Finish(run, spec.Failed)
		var verdicts []spec.Verdict
		for _, node := range run.Diagnosis.Nodes {
			verdicts = append(verdicts, node.Verdict)
		}
		if got := fmt.Sprint(verdicts); got != "[dead passed passed undecided passed]" {
			t.Errorf("the verdicts are %s", got)
		}
		wantCause(t, run, spec.CauseBadNode, -1, "node-1 is dead (", "rank 0 was killed by SIGKILL")
		wantText(t, run.Diagnosis.Nodes[3].Detail, "no word from its worker")
		c.AwaitNode("node-1", "has its slots back", func(node spec.Node) bool { return node.Free == node.Slots })
	})
}

func TestTheOnlyNodeIsASuspectIfItsRankIsKilled(t *testing.T) {
	c := testcluster.Start(t, testcluster.Options{Workers: 1})
	run := c.AwaitState(c.Submit("{kind: diagnose, diagnose: {soak: 1h}}"), spec.Running)
	if err := syscall.Kill(run.Ranks[0].PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	run = c.Finish(run, spec.Failed)
	if run.Suspects == nil || !slices.Equal(run.Suspects.Nodes, []string{"node-1"}) {
		t.Errorf("the suspects are %v: %s", run.Suspects, run.Reason)
	}
}

func TestAnNCCLThatFailsOnlyInClosingFailsNoLaterPair(t *testing.T) {
	f := newGPUFleet(t, "", 4, 1, 1)
	for name := range f.hosts {
		f.startWith(name, []string{"RINGSIDE_STANDIN_FAIL=ncclCommFinalize=2"})
	}
	if run := f.wantVerdicts(f.submitDiagnosis("timeout: 5s"), nil); run.Diagnosis.Rounds != 2 {
		t.Errorf("it took %d rounds, and a sound fleet needs no retest", run.Diagnosis.Rounds)
	}
}

func TestPreflightReplacesANodeWithABadGPU(t *testing.T) {
	f := startGPUFleet(t, 3, 2, 0)
	f.hosts["node-1"].Set(1, "tensor_fault", 0x400)
	run := f.Finish(f.Submit("{kind: command, nodes: 2, ranks_per_node: 2, preflight: true, diagnose: {%s}, command: ['true']}", smallDiagnosis), spec.Succeeded)
	if run.Attempt != 2 {
		t.Errorf("it ran in attempt %d, want 2", run.Attempt)
	}
	wantText(t, f.awaitState("node-1", spec.NodeDrained).Reason, "GPU 1: row 32 of a tensor-core product")
}

func TestEveryBuiltInKindRecordsItsNetworkAndWarnsOfSocketsBesideAdapters(t *testing.T) {
	f := newGPUFleet(t, "", 2, 1, 1)
	f.startAll()
	f.hosts["node-3"] = standin.NewHardware(t, 1, 0)
	f.hosts["node-4"] = standin.NewHardware(t, 1, 0)
	f.start("node-3")
	f.start("node-4")
	const train, diagnose = "train: {model: repeated_mlp, steps: 2}", "diagnose: {" + smallDiagnosis + "}"
	for _, kind := range []string{smallBench, "kind: train\n" + train, "kind: parity\n" + train, "kind: diagnose\n" + diagnose, "kind: command\ncommand: 'true'\npreflight: true\n" + diagnose} {
		for _, test := range []struct {
			hosts, network string
			warns          bool
		}{{"node-1, node-2", "Socket", true}, {"node-1, node-2", "IB", false}, {"node-3, node-4", "Socket", false}} {
			run := f.Finish(f.Submit("%s\nhosts: [%s]\nenv: {NCCL_NET: %s}", kind, test.hosts, test.network), spec.Succeeded)
			if warned := slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Code == spec.CauseSocketFallback }); warned != test.warns {
				t.Errorf("a %s run on %s over %s has the warnings %+v", run.Kind, test.hosts, test.network, run.Warnings)
			}
			if got := run.Fabric; run.Spec.BuiltIn() && (got == nil || got.Network != test.network || got.GPUDirect == nil) {
				t.Errorf("a %s run over %s recorded %+v", run.Kind, test.network, got)
			}
		}
	}
	wantText(t, f.MustRun("show", "5"), "IB, by NCCL 2.18.0, without GPUDirect")
}
