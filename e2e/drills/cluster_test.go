// Package drills plants faults in real PyTorch scripts, and grades what Ringside says of them through its public API.
//
//	go test -v ./e2e/drills
//	RINGSIDE_TEST_FULL=1 RINGSIDE_TEST_SEED=7 go test -v -timeout 40m ./e2e/drills -run Drills
//	RINGSIDE_TEST_FULL=1 go test -v -timeout 40m ./e2e/drills -run Healthy
package drills

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ringside/client"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// Ranks mostly sleep, so several runs fit on two cores.
const runsAtOnce = 6

// job is one run of a script in testdata.
type job struct {
	script string
	args   string
	ranks  int
	launch string
	// pySpy puts it on the workers that have py-spy.
	pySpy bool
}

func (j job) name() string {
	launch := "per_rank"
	if j.launch == spec.LaunchPerNode {
		launch = "torchrun"
	}
	return strings.TrimSuffix(j.script, ".py") + "," + launch
}

// cluster has two workers with py-spy and two without.
type cluster struct {
	*testcluster.Cluster
	python string
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	python := filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with PyTorch"), "bin")
	if !testenv.Full() {
		t.Parallel()
	}
	c := testcluster.Start(t, testcluster.Options{Workers: -1, Slots: 2 * runsAtOnce})
	for _, name := range []string{"plain-1", "plain-2"} {
		c.StartWorkerWith(name, []string{"PATH=/usr/bin:/bin"})
	}
	for _, name := range []string{"spy-1", "spy-2"} {
		c.StartWorkerWith(name, []string{"PATH=" + python + ":/usr/bin:/bin"})
	}
	if err := os.CopyFS(filepath.Join(c.Home, "code"), os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	return &cluster{Cluster: c, python: python}
}

// start submits a job, with words before its script, and returns once it has logged a loss.
func (c *cluster) start(t *testing.T, j job, before []string, drillDir string) *watcher {
	t.Helper()
	program := "python"
	if j.launch == spec.LaunchPerNode {
		program = "torchrun"
	}
	command := append([]string{filepath.Join(c.python, program)}, before...)
	command = append(command, j.script)
	command = append(command, strings.Fields(j.args)...)
	hosts := []string{"plain-1", "plain-2"}
	if j.pySpy {
		hosts = []string{"spy-1", "spy-2"}
	}
	text := testcluster.Must(json.Marshal(map[string]any{
		"kind": spec.KindCommand, "name": j.name(), "launch": j.launch, "command": command, "workdir": "code",
		"hosts": hosts, "host_slots": []int{2, j.ranks - 2}, "keep": []string{}, "grace": "2s",
		"env": map[string]string{
			"DRILL_DIR": drillDir, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1",
			"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1",
		},
	}))(t)

	own := c.ForSubtest(t)
	w := watch(own, own.Submit(string(text)))
	hasLoss := func() bool { return len(own.Series(w.run(), spec.SeriesLoss)) > 0 }
	if !w.await(3*testenv.Patience, hasLoss) {
		t.Fatalf("the run is %s and has logged no loss: %s", w.run().State, w.run().Reason)
	}
	return w
}

func logTail(c *testcluster.Cluster, run spec.Run) string {
	return c.Log(run, client.LogQuery{Tail: new(40)})
}

// together runs a subtest for each item, in order and runsAtOnce at a time. Unlike t.Parallel, it is not bound by the cores.
// Each begins once the one before has called started, because importing PyTorch takes all the cores.
func together[T any](t *testing.T, items []T, name func(T) string, test func(t *testing.T, item T, started func())) {
	var running sync.WaitGroup
	room := make(chan struct{}, runsAtOnce)
	for _, item := range items {
		room <- struct{}{}
		hasStarted := make(chan struct{})
		started := sync.OnceFunc(func() { close(hasStarted) })
		running.Go(func() {
			t.Run(name(item), func(t *testing.T) { test(t, item, started) })
			started()
			<-room
		})
		<-hasStarted
	}
	running.Wait()
}
