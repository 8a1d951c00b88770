package summary

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spy"
)

// emptyTorch starts the real probe with none of its parts, and lets a script add to the probe's state.
const emptyTorch = `
import ringside_probe
ringside_probe.PARTS = ()
ringside_probe.reporter.PERIOD_SECONDS = 0.2
state = {}
ringside_probe.parts.Part("test", None).on_report(lambda report: report.update(state))
`

func TestMain(m *testing.M) {
	for _, period := range []*time.Duration{&lookEvery, &sendEvery, &silentAfter, &stillForStack, &sampleEvery} {
		*period /= 3
	}
	m.Run()
}

// node is an allocation whose supervisor is the test.
type node struct {
	t      *testing.T
	dir    string
	python string // the folder of Python and py-spy
	config Config
	finish func()

	mu         sync.Mutex
	allocation Allocation
	sent       []wire.NodeSummary
	uploaded   map[string]string
}

func newNode(t *testing.T, ranks int) *node {
	if err := proc.Supported(); err != nil {
		t.Skip(err)
	}
	n := &node{t: t, dir: t.TempDir(), uploaded: map[string]string{}}
	self, _ := proc.Find(os.Getpid())
	n.allocation = Allocation{
		Want:       &wire.Allocation{Spec: spec.Spec{Kind: spec.KindCommand, Nodes: 1, RanksPerNode: ranks}, Slots: make([]int, ranks)},
		Secrets:    map[string]string{"TOKEN": "hunter2"},
		Running:    map[proc.ID]int{},
		Supervisor: self.ID,
	}
	for id := range ranks {
		n.allocation.Want.Processes = append(n.allocation.Want.Processes, wire.Process{ID: id})
	}
	n.config = Config{
		Folder: n.mkdir("probe"), PythonPath: filepath.Join(testenv.Root(), "probe/python"), Artifacts: n.mkdir("artifacts"),
		Spy: "no-py-spy", Allocation: n.snapshot, Upload: n.upload, Send: n.take, Tasks: &sync.WaitGroup{},
	}
	return n
}

func newPythonNode(t *testing.T, ranks int) *node {
	python := testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with py-spy")
	t.Parallel()
	n := newNode(t, ranks)
	n.python = filepath.Join(python, "bin")
	n.write("torch.py", emptyTorch)
	return n
}

func (n *node) withSpy() { n.config.Spy = spy.Program(filepath.Join(n.python, "py-spy")) }

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) mkdir(name string) string {
	n.must(os.Mkdir(filepath.Join(n.dir, name), 0o700))
	return filepath.Join(n.dir, name)
}

func (n *node) write(name, text string) {
	n.must(os.WriteFile(filepath.Join(n.dir, name), []byte(text), 0o600))
}

func (n *node) snapshot() Allocation {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.allocation
}

func (n *node) upload(name string, content *io.SectionReader) error {
	text, err := io.ReadAll(content)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.uploaded[name] = string(text)
	return err
}

func (n *node) take(summary wire.NodeSummary) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sent = append(n.sent, summary)
}

func (n *node) ask(asks wire.Asks) {
	n.mu.Lock()
	defer n.mu.Unlock()
	want := *n.allocation.Want
	want.Asks = asks
	n.allocation.Want = &want
}

// start runs a script as a rank, behind a wrapper. All ranks are started before the watcher.
func (n *node) start(rank int, script string, wrapper ...string) *os.Process {
	name := fmt.Sprintf("rank%d.py", rank)
	n.write(name, script)
	words := slices.Concat(wrapper, []string{filepath.Join(n.python, "python"), name})
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = n.dir
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = testenv.DieWithUs(syscall.SIGKILL)
	cmd.SysProcAttr.Setpgid = true
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + n.config.PythonPath,
		fmt.Sprint("RANK=", rank), "TORCHELASTIC_RUN_ID=1",
		wire.ProbeFolderVariable + "=" + n.config.Folder, fmt.Sprint(wire.ProbeStepsVariable, "=", n.dir, "/steps-", rank)}
	n.must(cmd.Start())
	n.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	p, _ := proc.Find(cmd.Process.Pid)
	n.allocation.Running[p.ID] = rank
	return cmd.Process
}

// watch starts a watcher, as a worker does when it starts or restarts.
func (n *node) watch() {
	w := NewWatcher(n.config)
	w.unprobed.nextLook = time.Time{}
	ctx, cancel := context.WithCancel(context.Background())
	go w.Run(ctx)
	n.finish = sync.OnceFunc(func() {
		cancel()
		w.Finish()
	})
	n.t.Cleanup(n.finish)
}

func (n *node) last() wire.NodeSummary {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.sent) == 0 {
		return wire.NodeSummary{}
	}
	return n.sent[len(n.sent)-1]
}

// describe has a line for each rank, as in "1 spinning at spin:4".
func describe(summary wire.NodeSummary) string {
	var lines []string
	for _, r := range summary.Ranks {
		words := []string{fmt.Sprint(r.WorldRank), string(r.Liveness)}
		if r.Sampled {
			words = append(words, "sampled")
		}
		if r.StackIsOld {
			words = append(words, "old")
		} else if r.Stack > 0 {
			frame := summary.Stacks[r.Stack-1][0]
			words = append(words, fmt.Sprintf("at %s:%d", frame.Function, frame.Line))
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " "))
	}
	return strings.Join(lines, "\n")
}

func (n *node) await(what string, condition func(wire.NodeSummary) bool) wire.NodeSummary {
	n.t.Helper()
	deadline := time.Now().Add(testenv.Patience)
	for ; time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if summary := n.last(); condition(summary) {
			return summary
		}
	}
	n.t.Fatalf("gave up waiting for %s; the last summary has\n%s\n%+v", what, describe(n.last()), n.last())
	return wire.NodeSummary{}
}

func (n *node) awaitRanks(lines ...string) wire.NodeSummary {
	n.t.Helper()
	want := strings.Join(lines, "\n")
	return n.await("\n"+want+"\n", func(summary wire.NodeSummary) bool { return describe(summary) == want })
}

// reported is the start of a script, of five lines, that goes on once its probe has written.
const reported = `import ctypes, glob, os, re, signal, sys, time
import torch
torch.state.update(trains=True, step=7)
while not any('"step": 7' in (text := open(f).read()) and f'"world_rank": {os.environ["RANK"]}' in text for f in glob.glob("probe/*.json")):
    time.sleep(0.05)
`

// Each of these stands in line 7.
const (
	blocks       = reported + "def block():\n    time.sleep(1000)\nblock()\n"
	spins        = reported + "def spin():\n    os.nice(19), ctypes.PyDLL(None).pthread_spin_lock(ctypes.byref(held))\n" + holdLock + "spin()\n"
	holdLock     = "held = ctypes.c_int()\nctypes.CDLL(None).pthread_spin_init(ctypes.byref(held), 0)\nctypes.CDLL(None).pthread_spin_lock(ctypes.byref(held))\n"
	sleepsInGIL  = reported + "def hold():\n    ctypes.PyDLL(None).sleep(1000)\nhold()\n"
	stops        = reported + "def stop():\n    os.kill(os.getpid(), signal.SIGSTOP)\nstop()\n"
	raises       = reported + "def fail():\n    raise ValueError\nsys.excepthook = lambda *_: None\nfail()\n"
	isKilled     = reported + "os.kill(os.getpid(), signal.SIGKILL)\n"
	hasNoTorch   = "import time\n\n\n\n\ndef wait():\n    time.sleep(1000)\nwait()\n"
	hasNotJoined = "import time\nimport torch\n\n\n\ndef load():\n    time.sleep(1000)\nload()\n"
)

func TestRanksAreSeenInEveryStateAlsoByARestartedWorker(t *testing.T) {
	n := newPythonNode(t, 7)
	for rank, script := range []string{blocks, spins, sleepsInGIL, stops, raises, isKilled, hasNotJoined} {
		n.start(rank, script)
	}
	n.watch()
	want := []string{"0 at block:7", "1 spinning at spin:7", "2 silent old", "3 stopped old", "4 gone at fail:7", "5 gone old", "6 at load:7"}
	for _, r := range n.awaitRanks(want...).Ranks[:6] {
		if r.Step != 7 || r.Process == nil || *r.Process != r.WorldRank {
			t.Errorf("got %+v, want step 7 and its own process", r)
		}
	}
	n.finish()
	if got := describe(n.last()); strings.Count(got, "gone") != 7 || !strings.Contains(got, "1 gone at spin:7") {
		t.Errorf("the last summary has\n%s\nwant all gone, and where rank 1 spun", got)
	}
	n.watch()
	if stopped := n.awaitRanks(want...).Ranks[3]; stopped.StillSeconds < float32(silentAfter.Seconds()) {
		t.Errorf("the stopped rank has stood still for %v s, want the time before the restart too", stopped.StillSeconds)
	}
}

func TestPySpyReadsTheStacksThatASignalCannot(t *testing.T) {
	n := newPythonNode(t, 2)
	n.withSpy()
	n.start(0, sleepsInGIL)
	n.start(1, stops)
	n.watch()
	n.awaitRanks("0 silent at hold:7", "1 stopped at stop:7")
}

func TestRanksWithOnePIDInTheirOwnNamespacesAreToldApart(t *testing.T) {
	container := []string{testenv.NeedTool(t, "unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"}
	if exec.Command(container[0], append(container[1:], "true")...).Run() != nil {
		testenv.Missing(t, "the right to make a pid namespace")
	}
	n := newPythonNode(t, 3)
	for rank, script := range []string{blocks, spins, reported + "os._exit(0)"} {
		n.start(rank, script, container...)
	}
	n.watch()
	n.awaitRanks("0 at block:7", "1 spinning at spin:7", "2 gone old")
}

func TestAProcessThatHasNoHandlerOrIsNotOursIsNeverSignalled(t *testing.T) {
	n := newPythonNode(t, 1)
	n.start(0, reported+`os.nice(19), os.execlp("sh", "sh", "-c", "while :; do :; done")`)
	n.watch()
	foreign := &node{t: t, dir: t.TempDir(), python: n.python, config: n.config, allocation: n.allocation}
	foreign.allocation.Supervisor = proc.ID{PID: 1, Start: 1 << 60}
	foreign.allocation.Running = map[proc.ID]int{}
	foreign.config.Folder = foreign.mkdir("probe")
	foreign.config.Allocation = foreign.snapshot
	foreign.config.Send = foreign.take
	foreign.write("torch.py", emptyTorch)
	foreign.start(0, spins)
	foreign.watch()
	for _, n := range []*node{n, foreign} {
		n.await("a second of spinning", func(s wire.NodeSummary) bool { return len(s.Ranks) == 1 && s.Ranks[0].StillSeconds > 2 })
		n.awaitRanks("0 spinning old")
	}
}

func TestARestartedRankReplacesTheOneThatIsGone(t *testing.T) {
	n := newPythonNode(t, 1)
	n.write("first.py", reported)
	n.write("second.py", blocks)
	// The launcher has the probe too, and gives the new process another world rank.
	n.mkdir("lib")
	n.mkdir("lib/torch")
	n.mkdir("lib/torch/distributed")
	n.write("lib/torch/distributed/run.py", `
import os, subprocess, sys, time, torch
subprocess.run([sys.executable, "first.py"], env={**os.environ, "RANK": "4"})
while not os.path.exists("restart"):
    time.sleep(0.05)
subprocess.run([sys.executable, "second.py"], env={**os.environ, "RANK": "5"})
`)
	n.start(0, "import runpy\nrunpy.run_path('lib/torch/distributed/run.py')")
	n.watch()
	n.awaitRanks("4 gone old")
	n.write("restart", "")
	n.awaitRanks("5 at block:7")
	if states, _ := filepath.Glob(n.config.Folder + "/*.json"); len(states) != 2 {
		t.Errorf("the folder has %v, want only the launcher's state and the new rank's", states)
	}
}

func TestAsksReachTheProbeAndAreAnswered(t *testing.T) {
	n := newPythonNode(t, 1)
	n.start(0, reported+`def train():
    torch.state["step"] += 1; time.sleep(0.2)
from ringside_probe.reporter import asks
while "profile" not in asks:
    train()
open("artifacts/trace.json", "w").write(asks["profile"]["folder"])
torch.state.update(profile={"number": 3, "artifact": "trace.json"}, nonfinite={"step": 1, "tensor": "hunter2.weight"})
time.sleep(1000)
`)
	n.watch()
	n.awaitRanks("0")
	n.ask(wire.Asks{Stacks: 2})
	if got := n.await("an answer", func(s wire.NodeSummary) bool { return s.StacksAsked == 2 }); len(got.Stacks) != 1 {
		t.Errorf("the answer is %+v, want the moving rank's stack", got)
	}
	n.ask(wire.Asks{Stacks: 2, Profile: &wire.ProfileAsk{Number: 3, Folder: "profiles/3"}})
	rank := n.await("a profile", func(s wire.NodeSummary) bool { return s.Ranks[0].Profile != nil }).Ranks[0]
	if want := (wire.ProfileProgress{Number: 3, Artifact: "trace.json"}); *rank.Profile != want || n.uploaded["trace.json"] != "profiles/3" {
		t.Errorf("the progress is %+v and the uploads %q, want %+v after its upload", rank.Profile, n.uploaded, want)
	}
	if got, want := rank.Nonfinite.Tensor, spec.SecretMask("TOKEN")+".weight"; got != want {
		t.Errorf("the tensor is %q, want %q", got, want)
	}
}

func TestRanksWithoutAProbeAreSampled(t *testing.T) {
	n := newPythonNode(t, 3)
	n.withSpy()
	n.start(0, hasNoTorch)
	n.start(1, strings.Replace(hasNoTorch, "\n\n", "\nimport os; os.fork()\n", 1)) // Its child is a helper.
	ending := n.start(2, hasNoTorch)
	n.watch()
	n.await("a rank that stands still", func(s wire.NodeSummary) bool { return len(s.Ranks) == 3 && s.Ranks[2].Stack > 0 })
	n.must(ending.Kill())
	n.awaitRanks("0 sampled at wait:7", "1 sampled at wait:7", "2 gone sampled old")
}

func TestASampledRankThatComputesInOneLineDoesNotStandStill(t *testing.T) {
	n := newPythonNode(t, 2)
	n.withSpy()
	n.start(0, "sum(range(10**15))")
	n.start(1, hasNoTorch)
	n.watch()
	summary := n.await("a rank that stands still", func(s wire.NodeSummary) bool { return len(s.Ranks) == 2 && s.Ranks[1].StillSeconds >= 3 })
	if got := summary.Ranks[0].StillSeconds; got > 0 {
		t.Errorf("the rank that computes has stood still for %v s, want 0", got)
	}
}

func TestPyTorchWithoutAProbeIsExplained(t *testing.T) {
	n := newPythonNode(t, 1)
	n.write("libtorch_python.so", "only its name counts")
	n.start(0, "import mmap, time\nfile = open('libtorch_python.so', 'r+b')\nlibrary = mmap.mmap(file.fileno(), 0)\ntime.sleep(1000)", "env", "PYTHONPATH=src")
	n.watch()
	n.await("the reason", func(s wire.NodeSummary) bool { return strings.Contains(s.Off[wire.WholeProbe], "replaces PYTHONPATH") })
}

func TestASummaryGoesOutAtOnceWhenAStandstillPassesTheHangTimeout(t *testing.T) {
	w := Watcher{sentAt: time.Now().Add(time.Hour)} // so that none is due by age
	for _, c := range []struct {
		still   float32
		timeout time.Duration
		want    bool
	}{{9.9, 10 * time.Second, false}, {10.1, 10 * time.Second, true}, {20, 10 * time.Second, false}, {0.1, 0, false}} {
		summary := wire.NodeSummary{Ranks: []wire.RankReport{{StillSeconds: c.still}}}
		if got := w.isDue(summary, c.timeout); got != c.want {
			t.Errorf("%v s into a timeout of %v, due is %v, want %v", c.still, c.timeout, got, c.want)
		}
	}
}

func TestACommandWithNoRanksSendsNothing(t *testing.T) {
	n := newNode(t, 2)
	w := NewWatcher(n.config)
	if summary := w.summarize(w.look(t.Context(), n.allocation)); w.isDue(summary, 0) {
		t.Errorf("%+v is due", summary)
	}
	n.watch()
	n.finish()
	if len(n.sent) > 0 {
		t.Errorf("sent %+v", n.sent)
	}
}

func TestMalformedFilesSpoilOnlyTheirOwnReport(t *testing.T) {
	n := newNode(t, 1)
	state := func(rank int, fields string) string {
		return fmt.Sprintf(`{"world_rank": %d, "trains": true, "uptime": 1, %s}`, rank, fields)
	}
	n.write("outside", state(9, `"step": 1`))
	n.write("probe/good.json", state(0, `"frames": [{"file": "`+strings.Repeat("é", 5000)+`"}], "profile": {"number": 1, "artifact": "../outside"}`))
	n.write("probe/pipe-trace.json", state(1, `"profile": {"number": 1, "artifact": "pipe"}`))
	n.write("probe/large.json", state(2, `"x": "`+strings.Repeat("x", maxStateBytes)+`"`))
	n.write("probe/torn.json", state(3, ""))
	n.must(errors.Join(
		os.Symlink("../outside", n.config.Folder+"/link.json"),
		os.Symlink("../outside", n.config.Folder+"/asks.new"),
		syscall.Mkfifo(n.config.Folder+"/pipe.json", 0o600),
		syscall.Mkfifo(n.config.Artifacts+"/pipe", 0o600),
	))
	n.ask(wire.Asks{Stacks: 1})
	n.watch()
	n.awaitRanks("0 gone old", "1 gone old")
	n.finish()
	summary := n.last()
	if got := len(summary.Stacks[0][0].File); got > maxTextBytes+len("…") {
		t.Errorf("a file's name has %d bytes, want it cut", got)
	}
	for _, r := range summary.Ranks {
		if r.Profile == nil || r.Profile.Error == "" || len(n.uploaded) > 0 {
			t.Errorf("rank %d's profile is %+v and the uploads %q, want an error and none", r.WorldRank, r.Profile, n.uploaded)
		}
	}
	if !strings.Contains(summary.Off[reports], "is left out") {
		t.Errorf("the summary says %q of the large report", summary.Off)
	}
	if outside, _ := os.ReadFile(n.dir + "/outside"); string(outside) != state(9, `"step": 1`) {
		t.Errorf("the file behind a link now holds %q", outside)
	}
}

func TestOnlyPythonsOwnOptionsCanIsolateIt(t *testing.T) {
	for line, want := range map[string]rune{
		"python -I a.py": 'I', "python -uE a.py": 'E', "python -W ignore -S a.py": 'S', "python -Im a": 'I',
		"python a.py -I": 0, "python -m a -I": 0, "python -WIgnore a.py": 0, "python -c -I": 0, "python": 0,
	} {
		if got := isolatingOption(strings.Fields(line)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
