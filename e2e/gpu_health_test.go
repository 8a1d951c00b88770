package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

const fallenOff = "79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."

func (f *gpuFleet) awaitWithheld(name string, slots ...int) spec.Node {
	f.T.Helper()
	return f.AwaitNode(name, fmt.Sprint("withholds ", slots), func(node spec.Node) bool { return slices.Equal(node.Withheld, slots) })
}

func TestAGPUWithAFatalFaultIsNotOfferedThoughItsNodeCannotBeDrained(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, database string) {
		f := newGPUFleet(t, database, 1, 2, 0)
		f.startAll()
		f.xid("node-1", 0, fallenOff)
		if node := f.awaitWithheld("node-1", 0); node.State != spec.NodeReady {
			t.Fatalf("the only node is %s", node.State)
		}
		wantText(t, f.MustRun("run", "--", "printenv", "CUDA_VISIBLE_DEVICES"), "1\n")
		wantText(t, f.MustRun("nodes"), "1/2", "withholds 1 slot", "Xid 79 on GPU 0")
		wantExit(t, f.Run("diagnose"), 1, "node-1 does not offer all its slots")

		f.start("node-1")
		both := f.Submit("{kind: command, ranks_per_node: 2, command: 'true'}")
		f.AwaitRun(both, "says why it waits", func(run spec.Run) bool { return strings.Contains(run.Reason, "Xid 79 on GPU 0") })
		f.MustRun("resume", "node-1")
		f.Finish(both, spec.Succeeded)

		f.xid("node-1", 0, fallenOff)
		f.awaitWithheld("node-1", 0)
	})
}

func TestAFatalFaultOfNoKnownGPUStopsNewRuns(t *testing.T) {
	t.Parallel()
	f := startGPUFleet(t, 1, 2, 0)
	const sleeper = "{kind: command, command: [sleep, 1000]}"
	run := f.AwaitState(f.Submit(sleeper), spec.Running)
	f.xid("node-1", 9, fallenOff)
	f.awaitWithheld("node-1", 0, 1)
	if state := testcluster.Must(f.Client.Run(f.Context(), run.ID))(t).State; state != spec.Running {
		t.Errorf("a run on a sound GPU is %s", state)
	}

	f.MustRun("resume", "node-1")
	f.hosts["node-1"].Log("nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 37 LTSSM Fault Up")
	wantCause(t, f.Finish(run, spec.Failed), spec.CauseBadNode, -1, "SXid 20034 on the NVSwitch at 0000:07:00")
	f.awaitWithheld("node-1", 0, 1)
}

func TestARefusedDrainIsTriedAgainWhenThereIsRoom(t *testing.T) {
	t.Parallel()
	f := startGPUFleet(t, 2, 1, 0)
	f.MustRun("drain", "node-1")
	f.xid("node-2", 0, "154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)")
	if node := f.awaitFinding("node-2", "Drain and Reset"); node.State != spec.NodeReady || len(node.Faults) != 1 {
		t.Fatalf("got %+v", node)
	}
	f.MustRun("resume", "node-1")
	wantText(t, f.awaitState("node-2", spec.NodeDrained).Reason, "Xid 154 on GPU 0")
}

func TestWhatNVMLKnowsOfAGPUIsNamedWithIt(t *testing.T) {
	t.Parallel()
	f := newGPUFleet(t, "", 2, 4, 0)
	host := f.hosts["node-1"]
	host.Set(1, "remap_failed", 1)
	host.Set(2, "mig", 1)
	host.Set(3, "fabric_state", 2)
	host.Set(0, "pcie_width", 8)
	f.startAll()
	if node := f.node("node-1"); node.State != spec.NodeDrained || !slices.Equal(node.Withheld, []int{1, 2, 3}) {
		t.Errorf("as it joins, it is %s and withholds %v", node.State, node.Withheld)
	}
	for _, text := range []string{"GPU 0 has a PCIe link of x8", "GPU 1 could not remap", "GPU 2 is in MIG mode", "GPU 3 has not joined the NVLink fabric"} {
		f.awaitFinding("node-1", text)
	}
	f.Env = slices.Concat(f.Env, standin.Host(t, 4), host.Env())
	wantExit(t, f.Run("doctor"), 1, "GPU 1 could not remap", "GPU 0 has a PCIe link of x8")

	host.Set(3, "fabric_state", 3)
	f.MustRun("resume", "node-1")
	f.awaitWithheld("node-1", 1, 2)
	f.start("node-1")
	if node := f.node("node-1"); node.State != spec.NodeReady {
		t.Errorf("a restart drained it again:\n%s", story(f.Cluster, "node-1"))
	}
	host.Set(0, "nvlinks_up", 16)
	wantText(t, f.awaitState("node-1", spec.NodeDrained).Reason, "GPU 0 has 16 of 18 NVLinks up")
}

func TestADiagnosisNamesAFailedRowRemapThatHealthRulesLetPass(t *testing.T) {
	t.Parallel()
	host := standin.NewHardware(t, 2, 0)
	host.Set(1, "remap_failed", 1)
	c := testcluster.Start(t, testcluster.Options{Workers: 1, WorkerEnv: append(standin.Host(t, 2), host.Env()...), ServerArgs: []string{"--health-rule", "gpu-remap-failed=note"}})
	wantExit(t, c.Run("diagnose", "--set", "diagnose={"+smallDiagnosis+"}"), 1, "node-1 is dead (GPU 1: the driver says that it could not remap")
}

func TestNVLinkErrorsAreCountedOnHopperAndOnBlackwell(t *testing.T) {
	t.Parallel()
	f := newGPUFleet(t, "", 1, 2, 0)
	f.hosts["node-1"].Set(1, "capability", 100)
	f.startAll()
	f.hosts["node-1"].Set("*", "nvlink_errors", 7)
	f.awaitFinding("node-1", "GPU 0 has rising NVLink error counters")
	f.awaitFinding("node-1", "GPU 1 has rising NVLink error counters")
	testenv.Eventually(t, "both GPUs' telemetry has just those errors", func() bool {
		series := testcluster.Must(f.Client.Telemetry(f.Context(), "node-1"))(t).Series
		return len(slices.DeleteFunc(series, func(s spec.TelemetrySeries) bool {
			return s.Name != spec.TelemetryGPUNVLinkErrors || s.Points[len(s.Points)-1].Value != 7
		})) == 2
	})
}

func TestAContainedMemoryErrorKeepsItsNode(t *testing.T) {
	t.Parallel()
	f := newGPUFleet(t, "", 2, 3, 0)
	host := f.hosts["node-1"]
	host.Set(1, "recovery", -1) // an older driver
	host.Set(2, "recovery", -1)
	f.startAll()
	for gpu := range 2 {
		f.xid("node-1", gpu, "94, pid=7062, Contained: CE User Channel (0x9). RST: No, D-RST: No")
		host.Set(gpu, "ecc_errors", 1)
		if node := f.awaitFinding("node-1", fmt.Sprintf("GPU %d has had 1 uncorrectable memory error, which it contained", gpu)); node.State != spec.NodeReady {
			t.Fatalf("it is %s: %s", node.State, node.Reason)
		}
	}
	host.Set(2, "ecc_errors", 1)
	wantText(t, f.awaitState("node-1", spec.NodeDrained).Reason, "GPU 2 has had 1 uncorrectable memory error")
	f.awaitWithheld("node-1", 2)
}

func TestAReadingThatFailsClearsNoFaultAndBlamesNoOtherGPU(t *testing.T) {
	t.Parallel()
	const unknown, lost, resetRequired = 999, 15, 16 // NVML's errors
	f := newGPUFleet(t, "", 1, 4, 0)
	host := f.hosts["node-1"]
	host.Set(0, "mig", 1)
	f.startAll()
	f.awaitWithheld("node-1", 0)
	host.Set(0, "nvml_error", unknown)
	f.awaitFinding("node-1", "GPU 0 gives no telemetry")
	host.Set(1, "nvml_error", lost)
	host.Set(2, "nvml_error", resetRequired)
	f.awaitWithheld("node-1", 0, 1, 2)
}

func TestAPortThatIsDownOrSlowAfterARestartIsNamed(t *testing.T) {
	t.Parallel()
	f := startGPUFleet(t, 2, 2, 2)
	f.Workers["node-1"].Kill()
	f.hosts["node-1"].SetPort(0, "1: DOWN", "10 Gb/sec (4X SDR)")
	f.hosts["node-1"].SetPort(1, "4: ACTIVE", "200 Gb/sec (2X NDR)")
	f.start("node-1")
	f.awaitFinding("node-1", "port mlx5_0/1 is no longer active")
	if node := f.awaitFinding("node-1", "port mlx5_1/1 runs at 200 Gb/s, and ran at 400"); node.State != spec.NodeDrained {
		t.Errorf("it is %s", node.State)
	}
}

func TestADrainedWorkerLetsGoOfNVMLOnceItsRunsHaveEnded(t *testing.T) {
	t.Parallel()
	f := startGPUFleet(t, 1, 1, 0)
	holds := func() bool { return f.hosts["node-1"].HoldsNVML(f.Workers["node-1"].PID()) }
	run := f.AwaitState(f.Submit("{kind: command, command: [sleep, 1000]}"), spec.Running)
	f.MustRun("drain", "node-1")
	f.hosts["node-1"].Set(0, "remap_pending", 1)
	f.awaitFinding("node-1", "is to be remapped")
	f.MustRun("cancel", run.ID)
	testenv.Eventually(t, "NVML is closed", func() bool { return !holds() })
	f.MustRun("resume", "node-1")
	testenv.Eventually(t, "NVML is open again", holds)
}

func TestNCCLWorksUnderBindNICAndAnUnlimitedStack(t *testing.T) {
	t.Parallel()
	f := newGPUFleet(t, "", 2, 2, 2)
	f.WorkerPrefix = []string{"sh", "-c", `ulimit -s unlimited && exec "$@"`, "sh"}
	f.startAll()
	f.Finish(f.Submit(smallBench+"nodes: 2\nranks_per_node: 2\nbind: [nic]"), spec.Succeeded)
	wantText(t, f.Log(f.Finish(f.Submit("{kind: command, command: ulimit -s}"), spec.Succeeded), client.LogQuery{}), "unlimited")
}
