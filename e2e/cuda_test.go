package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// The tests in cuda*_test.go run the real ringside-cuda on the stand-in libraries.
// They say nothing of speed, or of real hardware.

// gpuCluster is two nodes of two stand-in GPUs each.
func gpuCluster(t *testing.T) *testcluster.Cluster {
	t.Helper()
	c := testcluster.Start(t, testcluster.Options{Workers: -1, WorkerEnv: standin.Host(t, 2)})
	for _, name := range []string{"node-1", "node-2"} {
		c.StartWorkerWith(name, []string{"NCCL_HOSTID=" + name})
	}
	return c
}

// gpuSweep runs ringside bench, and returns its sweep once it has that many rows and every check of it has passed.
func gpuSweep(t *testing.T, c *testcluster.Cluster, args string, rows int) (spec.Run, spec.Sweep) {
	t.Helper()
	run := decode[spec.Run](t, c.MustRun(strings.Fields("bench --json "+args)...))
	sweep := testcluster.Must(c.Client.Sweeps(c.Context(), run.ID))(t).Sweeps[0]
	if run.Device != spec.DeviceCUDA || *sweep.Transport != spec.TransportNCCL || !strings.Contains(sweep.Devices[0].Name, standin.DeviceName) {
		t.Fatalf("%s ran on %s, over %s, on %v", args, run.Device, *sweep.Transport, sweep.Devices)
	}
	if len(sweep.Rows) != rows {
		t.Fatalf("%s gave %d rows, want %d", args, len(sweep.Rows), rows)
	}
	for _, row := range sweep.Rows {
		if wrong := row.OutOfPlace.Wrong; wrong == nil || *wrong != 0 {
			t.Fatalf("%s: the row of %d bytes is unchecked or wrong", args, row.Size)
		}
	}
	if log := c.Log(run, client.LogQuery{}); strings.Contains(log, "ringside:") {
		t.Errorf("%s complained:\n%s", args, log)
	}
	return run, sweep
}

func TestCUDABenchPrintsACheckedSweep(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	largest, rows := "64M", 24
	if testing.Short() {
		largest, rows = "1M", 18
	}
	table := c.MustRun("bench", "all_reduce", "-b", "8", "-e", largest, "-f", "2", "-c", "1", "-n", "20", "--nodes", "2", "--ranks-per-node", "1")
	if len(tableRow.FindAllString(table, -1)) != rows {
		t.Errorf("want %d rows with no wrong elements, got:\n%s", rows, table)
	}
	wantText(t, table, "# NCCL version 2.18.0", standin.DeviceName, "# Out of bounds values : 0 OK")
}

func TestCUDABenchRunsEveryCollectiveTypeAndShape(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	const few = " --nodes 2 -b 420 -e 420K -f 32 -n 2"
	for args, rows := range map[string]int{
		"all_gather" + few: 3, "reduce_scatter" + few: 3, "alltoall" + few: 3, "sendrecv" + few: 3, "ring" + few: 3, "transfer" + few: 3,
		"reduce -r all" + few: 12, "broadcast -r all" + few: 12, "gather -r 3" + few: 3, "scatter -r 1" + few: 3,
		"all_reduce -m 3 --set comm.count=3" + few:                                             3,
		"all_reduce --env NCCL_COMM_BLOCKING=0 --set comm.hierarchical=true" + few:             3,
		"all_reduce -o avg -d int32 --set comm.count=2 --set comm.hierarchical=true" + few:     3,
		"all_reduce -d all -o all --nodes 2 -b 1000 -e 1000 -n 1":                              50,
		"all_reduce -d all -o all --nodes 2 -b 1000 -e 1000 -n 1 --set comm.hierarchical=true": 50,
	} {
		if _, sweep := gpuSweep(t, c, args, rows); *sweep.Ranks != 4 {
			t.Errorf("%s ran on %d ranks, want one on each of 4 GPUs", args, *sweep.Ranks)
		}
	}
}

// The stand-in runs an operation only when the host asks whether it is done. So
// for all of them to be queued at once, the host must not have asked.
func TestNCCLTimedLoopQueuesWithoutWaiting(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	for flags, want := range map[string][]string{
		"":                             {"120"},
		"--set comm.count=2":           {"60", "60"},
		"--set comm.hierarchical=true": {"0", "120", "240"}, // flat, leaders, and the group's two stages
	} {
		run, _ := gpuSweep(t, c, "all_reduce --nodes 2 -b 1K -e 1K -n 120 --env NCCL_DEBUG=INFO "+flags, 1)
		var deepest []string
		for _, m := range regexp.MustCompile(`at most (\d+) operations`).FindAllStringSubmatch(c.Log(run, client.LogQuery{Rank: new(0)}), -1) {
			deepest = append(deepest, m[1])
		}
		slices.Sort(deepest)
		if !slices.Equal(deepest, want) {
			t.Errorf("with %q the queues reached %v, want %v", flags, deepest, want)
		}
	}
}

func TestSweepRecordsNCCLsNetworkAndGPUDirect(t *testing.T) {
	t.Parallel()
	c := gpuCluster(t)
	for env, want := range map[string]string{
		"--env NCCL_NET=Socket":                          "2.18.0 Socket false",
		"--env NCCL_NET=IB --env NCCL_NET_GDR_LEVEL=SYS": "2.18.0 IB true",
	} {
		run, sweep := gpuSweep(t, c, "all_reduce --nodes 2 -b 8 -e 8 -n 1 "+env, 1)
		if sweep.Network == nil || sweep.GPUDirect == nil || fmt.Sprint(*sweep.Library, " ", *sweep.Network, " ", *sweep.GPUDirect) != want {
			t.Errorf("with %s the sweep is %+v, want %s", env, sweep, want)
		}
		if log := c.Log(run, client.LogQuery{}); strings.Contains(log, "NCCL INFO") {
			t.Errorf("the log has lines that nobody asked for:\n%s", log)
		}
	}
}

func TestCUDAMLPMatchesPyTorchOnOneTwoAndFourRanks(t *testing.T) {
	t.Parallel()
	matchMLPOracle(t, gpuCluster(t), spec.DeviceCUDA)
}

func TestCUDANaNGradientIsBlamedStoredAndServed(t *testing.T) { catchNaNGradient(t, gpuCluster(t)) }

func TestUpOnAGPUMachineUsesItsGPUs(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	m.Env = append(m.Env, standin.Host(t, 3)...)
	m.Start("up", "--listen", "127.0.0.1:0").Await("with 1 worker and 3 GPUs")
	wantText(t, m.MustRun("bench", "all_reduce", "-b", "1K", "-e", "1K"), "# NCCL version", "device  2 [", "# Out of bounds values : 0 OK")

	node := decode[spec.NodeList](t, m.MustRun("nodes", "--json")).Nodes[0]
	if node.Device != spec.DeviceCUDA || len(node.Devices) != 3 || !strings.Contains(node.Labels["gpu_model"], standin.DeviceName) ||
		node.Labels["driver_version"] != "stand-in" || node.Labels["nccl_version"] != "2.18.0" {
		t.Errorf("the node is %+v", node)
	}
}
