package worker

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
)

// family prints four pids: its own, and those of children that detach, ignore
// SIGTERM and shed their environment.
const family = `echo $$
(setsid sh -c 'echo $$; exec sleep 600' &)
(setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' &)
env -i /bin/sh -c 'echo $$; exec sleep 600' &
`

func TestExitsAreReportedWhileSiblingsRun(t *testing.T) {
	n := startNode(t)
	n.assign(scripts("a", "echo out; echo err >&2; printf end; exit 3", "kill -KILL 0", untilGo))
	status := n.await("a", "has two exits", func(s wire.AllocationStatus) bool {
		return len(s.Processes) == 3 && s.Processes[0].Exit != nil && s.Processes[1].Exit != nil
	})
	wantExits(t, status, "3", "137 SIGKILL", "running")
	n.touch("a", "go")
	status = n.awaitDone("a")
	wantExits(t, status, "3", "137 SIGKILL", "0")
	if got, want := n.log("a", 0), "out\nerr\nend"; got != want {
		t.Errorf("the log is %q, want %q", got, want)
	}
	if status.Cause != nil {
		t.Errorf("the allocation has the cause %v, want none", status.Cause)
	}
	if status.Processes[0].PID == 0 {
		t.Error("the first process has no pid")
	}
}

func TestStopEndsProcessesThatDetachedOrIgnoreIt(t *testing.T) {
	testenv.NeedTool(t, "setsid")
	n := startNode(t)
	allocation := scripts("a", family+"wait", "trap '' TERM; echo ready; sleep 600")
	n.assign(allocation)
	pids := n.pids("a", 4)
	n.awaitLines("a", 1, 1)
	wantExits(t, n.run(stopped(allocation)), "143 SIGTERM stopped", "137 SIGKILL stopped")
	wantGone(t, pids)
}

func TestGraceCoversAChildWhoseShellDiedAtOnce(t *testing.T) {
	n := startNode(t)
	allocation := scripts("a", `sh -c 'trap "`+untilGo+`; echo saved; exit" TERM; echo ready; while :; do sleep 0.01; done'; true`)
	allocation.Spec.Grace = new(spec.Duration(time.Hour))
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	n.assign(stopped(allocation))
	n.await("a", "has lost its shell", onlyProcessExited)
	n.touch("a", "go")
	n.awaitDone("a")
	if log := n.log("a", 0); !strings.HasSuffix(log, "saved\n") {
		t.Errorf("the log is %q", log)
	}
}

func TestLeftoversEndWithTheLastProcess(t *testing.T) {
	testenv.NeedTool(t, "setsid")
	n := startNode(t)
	allocation := scripts("a", family+untilGo)
	allocation.Spec.Grace = new(spec.Duration(time.Hour))
	n.assign(allocation)
	pids := n.pids("a", 4)
	n.touch("a", "go")
	wantExits(t, n.awaitDone("a"), "0")
	wantGone(t, pids)
}

// supervisorOf finds the supervisor that the worker under test started for a process.
func supervisorOf(t *testing.T, process proc.ID) proc.ID {
	t.Helper()
	child, _ := proc.Find(process.PID)
	parent, err := proc.Find(child.Parent)
	if err != nil || parent.Parent != os.Getpid() || parent.Group != parent.PID {
		t.Fatalf("the parent of %+v is %+v (%v)", child, parent, err)
	}
	return parent.ID
}

func TestKilledSupervisorFailsItsAllocationAndLeavesNothing(t *testing.T) {
	testenv.NeedTool(t, "setsid")
	for name, restart := range map[string]bool{"watched": false, "while the worker is down": true} {
		t.Run(name, func(t *testing.T) {
			// A second worker on the machine has an allocation of the same attempt.
			n := startNode(t)
			neighbour := startNode(t)
			neighbour.assign(scripts("a", "echo $$; exec sleep 600"))
			n.assign(scripts("a", family+"wait"))
			pids := n.pids("a", 4)
			spared := neighbour.pids("a", 1)
			if restart {
				n.stop()
			}
			supervisorOf(t, pids[0]).Signal(syscall.SIGKILL)
			if restart {
				n.start()
			}
			status := n.awaitDone("a")
			wantCause(t, status.Cause, spec.CauseExit, "supervisor on this node died")
			wantExits(t, status, "137 SIGKILL stopped")
			wantGone(t, pids)
			if !alive(spared[0]) {
				t.Error("the other worker's rank was killed too")
			}
		})
	}
}

func TestTerminatedSupervisorStopsItsAllocationAndSaysWhy(t *testing.T) {
	n := startNode(t)
	n.assign(scripts("a", "echo $$; exec sleep 600"))
	supervisorOf(t, n.pids("a", 1)[0]).Signal(syscall.SIGTERM)
	wantCause(t, n.awaitDone("a").Cause, spec.CauseExit, "sent SIGTERM")
}

func TestProgramThatCannotStartHasACause(t *testing.T) {
	bin := t.TempDir()
	for name, file := range map[string]struct {
		text string
		mode os.FileMode
	}{"fine": {"#!/bin/sh\necho \"$1\"", 0o700}, "plain": {"#!/bin/sh\n", 0o600}, "crlf": {"#!/bin/sh\r\n", 0o700}, "bare": {"true\n", 0o700}} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte(file.text), file.mode); err != nil {
			t.Fatal(err)
		}
	}
	names := []string{"fine", "sh", bin + "/absent", "crlf", "plain", "bare", bin}
	allocation := scripts("a", names...)
	allocation.Spec.Env = map[string]string{"PATH": bin}
	for i, name := range names {
		allocation.Processes[i].Command = spec.Command{Args: []string{name, "$one word"}}
	}
	n := startNode(t)
	status := n.run(allocation)
	wantExits(t, status, "0", "127", "127", "127", "126", "126", "126")
	for i, p := range status.Processes[1:] {
		wantCause(t, p.Exit.Cause, spec.CauseMissingPath, names[i+1])
		if log := n.log("a", p.ID); !strings.Contains(log, names[i+1]) {
			t.Errorf("the log of %s is %q", names[i+1], log)
		}
	}
	if log := n.log("a", 0); log != "$one word\n" {
		t.Errorf("the argument arrived as %q", log)
	}
}

func TestEnvironmentIsLayeredAndHoldsNoCredential(t *testing.T) {
	for name, value := range map[string]string{
		"PYTHONUNBUFFERED": "worker", "C": "worker", "RANK": "worker", "URL": "https://x:" + testToken + "@host",
		"RINGSIDE_TOKEN": "secret", "RINGSIDE_ADMIN_TOKEN": "secret", "RINGSIDE_WORKER_TOKEN": "secret", "RINGSIDE_DB": "secret",
	} {
		t.Setenv(name, value)
	}
	allocation := scripts("a", `env; tr '\0' '\n' </proc/$PPID/environ | sed 's/^/supervisor /'; echo "in $(pwd -P): $(ls -A)"`)
	allocation.Spec.Env = map[string]string{"C": "spec", "RANK": "spec", "RINGSIDE_ARTIFACTS": "spec"}
	allocation.Layout = &wire.Layout{Nodes: []string{"node-1"}, Slots: []int{1}}
	n := startNode(t)
	n.run(allocation)

	lines := strings.Split(n.log("a", 0), "\n")
	work, _ := filepath.EvalSymlinks(n.dir("a", workFolder))
	for _, want := range []string{
		"TORCH_NCCL_ASYNC_ERROR_HANDLING=1", "PYTHONUNBUFFERED=worker", "C=spec", "RANK=0", "supervisor RANK=worker",
		"RINGSIDE_ARTIFACTS=" + n.dir("a", artifactsFolder), "in " + work + ": ",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("the process did not print %q", want)
		}
	}
	for _, line := range lines {
		if strings.Contains(line, testToken) || strings.HasSuffix(line, "=secret") {
			t.Errorf("the process printed %q", line)
		}
	}
	_ = filepath.WalkDir(n.config.DataDir, func(path string, entry os.DirEntry, _ error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), testToken) {
			t.Errorf("%s holds the token", entry.Name())
		}
		return nil
	})
}

func TestRanksStartAfterTheProgramIsReplaced(t *testing.T) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	n := newNode(t)
	n.config.Executable = filepath.Join(t.TempDir(), "ringside")
	if err := os.WriteFile(n.config.Executable, self, 0o700); err != nil {
		t.Fatal(err)
	}
	n.start()
	n.awaitEmpty()
	os.Remove(n.config.Executable)
	wantExits(t, n.run(builtIn("deleted", "exit 7")), "7")
	if err := os.WriteFile(n.config.Executable, []byte("#!/bin/sh\nexit 1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	wantExits(t, n.run(builtIn("replaced", "exit 7")), "7")
	n.stop()
	n.config.Executable = ""
}

func TestSupervisorThatCannotRunFailsItsAllocation(t *testing.T) {
	n := newNode(t)
	n.config.Executable = filepath.Join(t.TempDir(), "ringside")
	if err := os.WriteFile(n.config.Executable, []byte("#!/bin/sh\necho no such command >&2; exit 2\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	n.start()
	wantCause(t, n.run(scripts("a", "true")).Cause, spec.CauseExit, "exit status 2; no such command")
	n.stop()
	n.config.Executable = ""
}

func TestRanksGetNoProbeFromAServerThatCannotTurnItOff(t *testing.T) {
	n := startNode(t)
	n.run(scripts("old", "echo \"[$RINGSIDE_PROBE_DIR]\""))
	if got := n.log("old", 0); got != "[]\n" {
		t.Errorf("the probe's folder is %q, want none", got)
	}
}
