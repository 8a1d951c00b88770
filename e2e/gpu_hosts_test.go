package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/spec"
)

// gpuFleet is a cluster whose nodes have stand-in GPUs and adapters that a test can break.
// The stand-ins work out how long the imitated hardware would take, so no verdict here depends on the host's speed.
type gpuFleet struct {
	*testcluster.Cluster
	hosts map[string]*standin.Hardware
}

// newGPUFleet makes the hosts node-1 and up, and starts no worker yet.
func newGPUFleet(t *testing.T, database string, nodes, gpus, adapters int) *gpuFleet {
	t.Helper()
	f := &gpuFleet{hosts: map[string]*standin.Hardware{}}
	for i := range nodes {
		f.hosts[fmt.Sprint("node-", i+1)] = standin.NewHardware(t, gpus, adapters)
	}
	f.Cluster = testcluster.Start(t, testcluster.Options{Database: database, Workers: -1, WorkerEnv: standin.Host(t, gpus)})
	return f
}

func startGPUFleet(t *testing.T, nodes, gpus, adapters int) *gpuFleet {
	t.Helper()
	f := newGPUFleet(t, "", nodes, gpus, adapters)
	f.startAll()
	return f
}

func (f *gpuFleet) startAll() {
	f.T.Helper()
	for name := range f.hosts {
		f.start(name)
	}
}

// start also restarts a worker.
func (f *gpuFleet) start(name string, args ...string) {
	f.T.Helper()
	f.startWith(name, nil, args...)
}

func (f *gpuFleet) startWith(name string, env []string, args ...string) {
	f.T.Helper()
	if old := f.Workers[name]; old != nil {
		old.Kill()
		f.AwaitNode(name, "is away", func(node spec.Node) bool { return !node.Connected })
	}
	host := f.hosts[name]
	f.StartWorkerWith(name, append(host.Env(), env...), append([]string{"--host-root", host.Root, "--health-interval", "200ms"}, args...)...)
}

func (f *gpuFleet) node(name string) spec.Node {
	f.T.Helper()
	return f.AwaitNode(name, "is listed", func(spec.Node) bool { return true })
}

func (f *gpuFleet) awaitState(name string, state spec.NodeState) spec.Node {
	f.T.Helper()
	return f.AwaitNode(name, "is "+string(state), func(node spec.Node) bool { return node.State == state })
}

// awaitFinding returns a node once one of its findings says something.
func (f *gpuFleet) awaitFinding(name, text string) spec.Node {
	f.T.Helper()
	return f.AwaitNode(name, "finds "+text, func(node spec.Node) bool {
		return slices.ContainsFunc(node.Health, func(finding spec.Finding) bool { return strings.Contains(finding.Detail, text) })
	})
}

// xid logs an event of a stand-in GPU.
func (f *gpuFleet) xid(name string, gpu int, message string) {
	f.hosts[name].Log(fmt.Sprintf("4,911,52734411,-;NVRM: Xid (PCI:0000:%02x:00): %s", 0x10+gpu, message))
}

// smallDiagnosis fits the stand-ins' memory and speed.
const smallDiagnosis = "bytes: 64K, matrix: 33"

func (f *gpuFleet) submitDiagnosis(settings string) spec.Run {
	f.T.Helper()
	return decode[spec.Run](f.T, f.MustRun("diagnose", "--json", "--detach", "--set", "diagnose={"+smallDiagnosis+", "+settings+"}"))
}

// wantVerdicts waits for a diagnosis. Each node that should not pass has its verdict and the start of its detail, as in "slow (GPU 1: ".
func (f *gpuFleet) wantVerdicts(run spec.Run, want map[string]string) spec.Run {
	f.T.Helper()
	state := spec.Succeeded
	if len(want) > 0 {
		state = spec.Failed
	}
	run = f.Finish(run, state)
	if run.Diagnosis == nil || len(run.Diagnosis.Nodes) != len(f.hosts) {
		f.T.Fatalf("not every node was judged: %s", run.Reason)
	}
	for _, node := range run.Diagnosis.Nodes {
		got, wanted := fmt.Sprintf("%s (%s", node.Verdict, node.Detail), want[node.Name]
		if wanted == "" {
			wanted = "passed"
		}
		if !strings.HasPrefix(got, wanted) {
			f.T.Errorf("%s is %s), want %s…", node.Name, got, wanted)
		}
	}
	return run
}
