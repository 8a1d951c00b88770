package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// Names in an allocation's folder. They are spelled out here because they must stay the same across upgrades.
const (
	workFolder      = "work"
	artifactsFolder = "artifacts"
	relaySocket     = "keys.sock"
	planFile        = "keep.gob"
)

// TestMain lets the test binary stand in for ringside, as the supervisor and as a rank.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "supervise" {
		os.Exit(supervisor.Main())
	}
	if len(os.Args) > 2 && os.Args[1] == "rank" {
		os.Exit(testRank(os.Args[2]))
	}
	os.Setenv("GORACE", "atexit_sleep_ms=0") // or each supervisor lingers for a second
	os.Setenv("CUDA_VISIBLE_DEVICES", "")    // the same CPU node on any machine
	if proc.Supported() != nil {
		fmt.Println("skipped:", proc.Supported())
		return
	}
	goleak.VerifyTestMain(m)
}

// testRank prints its job, and then becomes the script in RANK_SCRIPT.
func testRank(jobFile string) int {
	job, err := os.ReadFile(jobFile)
	if err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Printf("%s\n", job)
	err = syscall.Exec("/bin/sh", []string{"sh", "-c", os.Getenv("RANK_SCRIPT")}, os.Environ())
	fmt.Println(err)
	return 1
}

// node is a worker under test, with its server.
type node struct {
	*fakeServer
	config Config
	stop   func()
}

// newNode does not start the worker. At the end of the test it checks that an
// empty assignment leaves no process and no folder.
func newNode(t testing.TB) *node {
	n := &node{fakeServer: newFakeServer(t)}
	n.config = Config{
		Server: n.url, Token: testToken, Name: "node-1", Slots: 4,
		// Longer than a socket's address can be.
		DataDir: filepath.Join(t.TempDir(), strings.Repeat("d", 120)),
		Log:     slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	t.Cleanup(func() {
		if n.stop == nil {
			return
		}
		n.stop()
		set(n.fakeServer, &n.away, false)
		n.assign()
		n.start()
		defer n.stop()
		n.awaitEmpty()
		if left, _ := os.ReadDir(filepath.Join(n.config.DataDir, "shares")); len(left) > 0 {
			t.Errorf("the data folder still holds %v", left)
		}
	})
	return n
}

func startNode(t testing.TB) *node {
	n := newNode(t)
	n.start()
	return n
}

func (n *node) start() {
	n.mu.Lock()
	n.conn = nil
	n.report = nil
	n.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- Run(ctx, n.config) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			n.t.Errorf("the worker ended with %v", err)
		}
	})
}

// run assigns only this allocation, and returns how it ended.
func (n *node) run(allocation wire.Allocation) wire.AllocationStatus {
	n.t.Helper()
	n.assign(allocation)
	return n.awaitDone(allocation.AttemptID)
}

func (n *node) dir(id string, elem ...string) string {
	return filepath.Join(append([]string{n.config.DataDir, "shares", id}, elem...)...)
}

// touch makes a file in the allocation's working folder, for a script that waits for it.
func (n *node) touch(id, name string) {
	if err := os.WriteFile(n.dir(id, workFolder, name), nil, 0o600); err != nil {
		n.t.Fatal(err)
	}
}

const untilGo = "until [ -e go ]; do sleep 0.01; done"

// scripts is an allocation with one process for each script, in slots from 0.
func scripts(id string, scripts ...string) wire.Allocation {
	allocation := wire.Allocation{
		AttemptID: id, RunID: "run-" + id, Attempt: 1, Device: spec.DeviceCPU,
		Spec: spec.Spec{Kind: spec.KindCommand, Grace: new(spec.Duration(100 * time.Millisecond))},
	}
	for i, script := range scripts {
		allocation.Processes = append(allocation.Processes, wire.Process{ID: i, Rank: i, LocalRank: i, Slots: []int{i}, Command: spec.Command{Script: script}})
		allocation.Slots = append(allocation.Slots, i)
	}
	return allocation
}

// builtIn is an allocation with one built-in rank, which runs script.
func builtIn(id, script string) wire.Allocation {
	allocation := scripts(id, "")
	allocation.Spec.Kind = spec.KindBench
	allocation.Spec.Env = map[string]string{"RANK_SCRIPT": script}
	return allocation
}

func stopped(allocation wire.Allocation) wire.Allocation {
	allocation.Stop = true
	return allocation
}

// job returns what a built-in rank was given.
func (n *node) job(id string) wire.Job {
	n.t.Helper()
	n.awaitLines(id, 0, 1)
	line, _, _ := strings.Cut(n.log(id, 0), "\n")
	var job wire.Job
	if err := json.Unmarshal([]byte(line), &job); err != nil {
		n.t.Fatalf("the rank printed %q: %v", line, err)
	}
	return job
}

// pids waits for count lines from process 0, each the pid of a live process.
func (n *node) pids(id string, count int) []proc.ID {
	n.t.Helper()
	n.awaitLines(id, 0, count)
	var ids []proc.ID
	for _, line := range strings.Fields(n.log(id, 0))[:count] {
		pid, _ := strconv.Atoi(line)
		p, err := proc.Find(pid)
		if err != nil {
			n.t.Fatalf("the script printed %q: %v", line, err)
		}
		ids = append(ids, p.ID)
	}
	return ids
}

func alive(id proc.ID) bool {
	_, is := id.Now()
	return is
}

func wantGone(t *testing.T, ids []proc.ID) {
	t.Helper()
	for i, id := range ids {
		if alive(id) {
			t.Errorf("process %d of %d (pid %d) is left", i+1, len(ids), id.PID)
			id.Signal(syscall.SIGKILL)
		}
	}
}

func wantCause(t *testing.T, cause *spec.Cause, code, evidence string) {
	t.Helper()
	if cause == nil || cause.Code != code || !strings.Contains(cause.Evidence, evidence) || cause.Advice == "" {
		t.Errorf("the cause is %+v; want %s with %q and advice", cause, code, evidence)
	}
}

// wantExits compares each process's exit, as in "0" or "143 SIGTERM stopped".
func wantExits(t *testing.T, status wire.AllocationStatus, want ...string) {
	t.Helper()
	var got []string
	for _, p := range status.Processes {
		exit := "running"
		if p.Exit != nil {
			exit = strings.TrimSpace(fmt.Sprint(p.Exit.Code, " ", p.Exit.Signal))
			if p.Exit.Stopped {
				exit += " stopped"
			}
		}
		got = append(got, exit)
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Errorf("the exits are %q (cause: %v); want %q", got, status.Cause, want)
	}
}

// BenchmarkTrivialAllocation times an assignment through to its report of done.
func BenchmarkTrivialAllocation(b *testing.B) {
	n := startNode(b)
	n.awaitEmpty()
	for i := 0; b.Loop(); i++ {
		allocation := scripts(strconv.Itoa(i), "")
		allocation.Processes[0].Command = spec.Command{Args: []string{"true"}}
		n.run(allocation)
	}
}

// elsewhere moves an allocation of one process to the last slot.
func elsewhere(allocation wire.Allocation) wire.Allocation {
	allocation.Slots = []int{3}
	allocation.Processes[0].Slots = []int{3}
	return allocation
}
