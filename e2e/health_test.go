package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"ringside/client"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/internal/testenv/testdb"
	"ringside/spec"
)

// clusterWithKernelLogs also returns a way to add an Xid to a node's log.
func clusterWithKernelLogs(t *testing.T, database string, nodes int, serverArgs ...string) (*testcluster.Cluster, func(node string, xid int)) {
	c := testcluster.Start(t, testcluster.Options{Database: database, Workers: -1, Slots: 1, ServerArgs: serverArgs})
	for i := range nodes {
		name := fmt.Sprint("node-", i+1)
		c.StartWorker(name, "--kernel-log", write(c.Machine, name+".log", "NVRM: Xid (PCI:0000:91:00): 48, from long ago\n"))
	}
	return c, func(node string, xid int) {
		log := testcluster.Must(os.OpenFile(filepath.Join(c.Home, node+".log"), os.O_APPEND|os.O_WRONLY, 0))(t)
		defer log.Close()
		fmt.Fprintf(log, "[ 812.4] NVRM: Xid (PCI:0000:91:00): %d, pid='<unknown>', name=<unknown>\n", xid)
	}
}

func hasFinding(code string) func(spec.Node) bool {
	return func(node spec.Node) bool {
		return slices.ContainsFunc(node.Health, func(f spec.Finding) bool { return f.Code == code })
	}
}

// story is a node's events, oldest first.
func story(c *testcluster.Cluster, node string) (text string) {
	for _, event := range slices.Backward(testcluster.Must(c.Client.NodeHistory(c.Context(), node))(c.T).Events) {
		text += event.Type + ": " + event.Text + "\n"
	}
	return text
}

func TestFatalXidDrainsTheNodeAndTheRunResumesOnASpare(t *testing.T) {
	t.Parallel()
	c, xid := clusterWithKernelLogs(t, "", 3)
	// The hang stands for the GPU that is gone.
	run := c.Submit("{kind: train, nodes: 2, max_restarts: 1, train: {model: repeated_mlp, steps: 14, checkpoint_every: 5, inject: {step: 8, rank: 1, fault: hang}}}")
	c.AwaitLog(run, "injecting hang", 1)
	bad := c.AwaitState(run, spec.Running).Ranks[1].Node
	xid(bad, 79)
	run = c.Finish(run, spec.Succeeded)
	if cause := run.Attempts[0].Cause; run.Attempt != 2 || cause.Code != spec.CauseGPUFellOffBus || cause.Node != bad ||
		slices.ContainsFunc(run.Ranks, func(r spec.Rank) bool { return r.Node == bad }) {
		t.Errorf("got %+v", run)
	}
	wantText(t, c.Log(run, client.LogQuery{Rank: new(0)}), "resuming from the checkpoint of step 5")
	wantText(t, c.MustRun("show", run.ID), "gpu-fell-off-bus on "+bad+": Xid 79", "the node is drained")
	wantText(t, story(c, bad), "finding: Xid 79", "drained: Xid 79")
	wantText(t, c.MustRun("nodes"), "drained", "Reboot the node")
}

func TestRulesCanBeOverriddenAndTheBreakerKeepsHalfTheNodes(t *testing.T) {
	t.Parallel() // it mostly waits
	testdb.Each(t, func(t *testing.T, database string) {
		c, xid := clusterWithKernelLogs(t, database, 2, "--health-rule", "xid-79=note", "--health-rule", "xid-13=drain")
		run := c.AwaitState(c.Submit("{kind: command, nodes: 2, command: [sleep, 1000]}"), spec.Running)
		after := func(node string, number int, want spec.NodeState) {
			t.Helper()
			xid(node, number)
			if c.AwaitNode(node, "has the Xid", hasFinding(fmt.Sprint("xid-", number))).State != want {
				t.Fatalf("after Xid %d, %s is not %s", number, node, want)
			}
		}
		after("node-1", 79, spec.NodeReady)
		after("node-1", 13, spec.NodeDrained)
		after("node-2", 13, spec.NodeReady)
		wantText(t, story(c, "node-2"), "not drained, since that would leave 0 of 2 nodes in service")
		c.AwaitState(run, spec.Running)
		c.MustRun("resume", "node-1")
		after("node-1", 94, spec.NodeReady)
		wantCause(t, c.Finish(run, spec.Failed), spec.CauseGPUECC, -1, "Xid 94")
		wantExit(t, c.Run("server", "--health-rule", "xid79=drain"), 2, "not a finding's code")
		if series := testcluster.Must(c.Client.Telemetry(c.Context(), "node-2"))(t).Series; !slices.ContainsFunc(series, func(s spec.TelemetrySeries) bool {
			return s.Name == spec.TelemetryMemoryUsed && s.Unit == "bytes" && s.Points[0].Value > 0
		}) {
			t.Errorf("the telemetry is %v", series)
		}
	})
}

func TestAnXidFromWhileTheWorkerWasDownDrainsItsNodeOnce(t *testing.T) {
	t.Parallel()
	c, xid := clusterWithKernelLogs(t, "", 2)
	restart := func(meanwhile func()) spec.NodeState {
		c.Workers["node-2"].Kill()
		meanwhile()
		c.StartWorker("node-2", "--kernel-log", filepath.Join(c.Home, "node-2.log"))
		return c.AwaitNode("node-2", "has the Xid", hasFinding("xid-79")).State
	}
	found := restart(func() { xid("node-2", 79) })
	resumed := restart(func() { c.MustRun("resume", "node-2") })
	if found != spec.NodeDrained || resumed != spec.NodeReady {
		t.Errorf("it was %s, and once resumed %s:\n%s", found, resumed, story(c, "node-2"))
	}
}

func TestHungDriverOrCheckScriptDoesNotStopTheHeartbeat(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, ServerArgs: []string{"--node-timeout", "2s"}})
	processes := filepath.Join(c.Home, "processes")
	c.StartWorkerWith("gpu", append(standin.Host(t, 1), "RINGSIDE_STANDIN_PROCESSES="+processes), "--health-interval", "100ms",
		"--check", write(c.Machine, "stuck", "#!/bin/sh\nsleep 1000"), "--check-timeout", "3s", "--check", write(c.Machine, "fine", "#!/bin/sh\n"))
	testenv.Eventually(t, "the GPU's telemetry arrives", func() bool {
		return slices.ContainsFunc(testcluster.Must(c.Client.Telemetry(c.Context(), "gpu"))(t).Series, func(s spec.TelemetrySeries) bool {
			return s.Name == spec.TelemetryGPUMemoryUsed && s.Device == "0"
		})
	})
	if err := syscall.Mkfifo(processes, 0o600); err != nil { // the stand-in's NVML blocks as it opens this
		t.Fatal(err)
	}
	c.AwaitNode("gpu", "finds the script hung", hasFinding(spec.FindingCheckScript))
	c.AwaitNode("gpu", "finds the driver hung", hasFinding(spec.FindingNVMLHung))
	since := time.Now()
	testenv.Eventually(t, "telemetry outlasts the node timeout", func() bool {
		points := testcluster.Must(c.Client.Telemetry(c.Context(), "gpu"))(t).Series[0].Points
		return time.UnixMilli(points[len(points)-1].Step).Sub(since) > 2*time.Second
	})
	if node := c.AwaitNode("gpu", "is listed", func(spec.Node) bool { return true }); node.State != spec.NodeDrained || !node.Connected {
		t.Errorf("got %+v", node)
	}
	wantText(t, story(c, "gpu"), "the check stuck did not end in 3s")
}

func TestDoctorMissesAServerOnlyIfOneIsNamed(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	server := m.Start("server", "--listen", "127.0.0.1:0")
	url := server.Await(`listening at (\S+)\n`)[1]
	server.Kill()
	wantExit(t, m.Run("doctor"), 0, "none is named")
	wantExit(t, m.Run("doctor", "--server", url), 1, "cannot reach the server")
}

func TestDoctorNamesEachFaultWithItsFix(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	wantExit(t, c.Run("doctor"), 0, "no NVIDIA GPU", c.URL+" answers")
	write(c.Machine, "root/dev/nvidia0", "")
	c.Env = append(c.Env, "RINGSIDE_TOKEN=not-the-token-of-this-server")
	wantExit(t, c.Run("doctor", "--host-root", filepath.Join(c.Home, "root")), 1, "Fix: Set RINGSIDE_TOKEN", "Fix: Remount /dev/shm")
	c.Env = append(c.Env, standin.Host(t, 2)...)
	output := c.Run("doctor").Stdout
	wantText(t, output, "2 x "+standin.DeviceName, "ringside-cuda", "NCCL", "cuBLAS")
	t.Log(output)
}
