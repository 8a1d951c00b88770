package worker

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/internal/testenv"
	"ringside/spec"
	"ringside/wire"
)

// withSignal is an allocation whose spec has SIGUSR1, and whose timers never fire. $TRAIN is a Python script that handles the signal.
func withSignal(t *testing.T, commands ...string) wire.Allocation {
	script, err := filepath.Abs("testdata/signalled.py")
	if err != nil {
		t.Fatal(err)
	}
	allocation := scripts("a", commands...)
	allocation.Spec.Signal = &spec.Signal{Name: "USR1", Before: new(spec.Duration(time.Hour))}
	allocation.Spec.Grace = new(spec.Duration(time.Hour))
	allocation.Spec.Probe = new(false)
	allocation.Spec.Env = map[string]string{"TRAIN": script}
	return allocation
}

func signalled(allocation wire.Allocation) wire.Allocation {
	allocation.Signal = true
	return allocation
}

// wantLines compares a process's lines, in any order.
func (n *node) wantLines(process int, want ...string) {
	n.t.Helper()
	got := strings.Split(strings.TrimSpace(n.log("a", process)), "\n")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		n.t.Errorf("process %d printed %q, want %q", process, got, want)
	}
}

func TestSignalReachesEachHandlerOnceAndKillsNothing(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "python3")
	const (
		trainer = "trainer got it"
		shell   = "shell got it"
		// launcher passes the signal on to the command in its arguments.
		launcher = `python3 -c 'import signal, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
signal.signal(signal.SIGUSR1, lambda *_: (print("launcher got it", flush=True), child.send_signal(signal.SIGUSR1)))
child.wait()' `
		// waiter has no handler. It blocks the signal, and takes it with the call that is put in its first line.
		waiter = `python3 -c 'take = lambda: %s
import os, signal, threading, time
usr1 = [signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, usr1)
threading.Thread(target=print, args=["ready"], kwargs={"flush": True}).start()
while not take(): time.sleep(0.01)
print("trainer got it", flush=True)
while not os.path.exists("go"): time.sleep(0.01)'`
	)
	for name, test := range map[string]struct {
		command string
		lines   []string
	}{
		"beneath a shell and a pipe": {`cd . && python3 $TRAIN | tee log`, []string{trainer}},
		"with helpers":               {`python3 $TRAIN fork spawn`, []string{trainer}},
		"beneath a wrapper":          {launcher + `python3 $TRAIN`, []string{trainer}},
		"beneath a trap on EXIT":     {`trap : EXIT; python3 $TRAIN`, []string{trainer}},
		"in sigwait":                 {fmt.Sprintf(waiter, "signal.sigwait(usr1)"), []string{trainer}},
		"blocked, as for signalfd":   {fmt.Sprintf(waiter, "signal.sigpending()"), []string{trainer}},
		"a trap":                     {`trap 'echo shell got it' USR1; echo ready; ` + untilGo, []string{shell}},
		"a trap beside one on EXIT":  {"printf '%s\\n' 'trap : EXIT' 'trap \"echo shell got it\" SIGUSR1' 'echo ready' '" + untilGo + "' >run.sh; bash run.sh", []string{shell}},
		"a trap that keeps it":       {`trap 'echo shell got it' USR1; python3 $TRAIN & until wait; do :; done`, []string{shell, trainer}},
		"a trap that passes it on":   {`trap 'sleep 0.02; kill -USR1 $!; echo shell got it' USR1; python3 $TRAIN & until wait; do :; done`, []string{shell, trainer}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			command := test.command + "; echo ended with $?"
			n.assign(withSignal(t, command))
			n.awaitLines("a", 0, 1)
			// The second process starts only when the supervisor has sent all that it will.
			n.assign(signalled(withSignal(t, command, "echo sent")))
			n.awaitLines("a", 1, 1)
			n.awaitLines("a", 0, 1+len(test.lines))
			n.touch("a", "go")
			status := n.awaitDone("a")
			wantExits(t, status, "0", "0")
			n.wantLines(0, append(test.lines, "ready", "ended with 0")...)
			if !status.Processes[0].Exit.Signalled {
				t.Error("the exit does not say that it followed the signal")
			}
		})
	}
}

func TestSignalIsNotRepeatedByARestartedWorkerButReachesARankThatWasStillStarting(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const trap = `trap 'echo got it' USR1; `
	allocation := withSignal(t, trap+"echo ready; "+untilGo, "until [ -e late ]; do sleep 0.01; done; "+trap+untilGo)
	allocation.Processes[1].LocalRank = 0 // They share a folder.
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	allocation.Started = true
	n.assign(signalled(allocation))
	n.awaitLines("a", 0, 2)
	n.stop()
	n.start()
	n.touch("a", "late")
	n.awaitLines("a", 1, 1)
	n.assign(stopped(signalled(allocation)))
	n.touch("a", "go")
	n.awaitDone("a")
	n.wantLines(0, "ready", "got it")
	n.wantLines(1, "got it")
}

func TestSIGTERMWaitsForAScriptThatSavesAfterItsShellHasLeft(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	saver := `sh -c 'trap "echo saving; ` + untilGo + `; echo saved; exit" USR1; echo ready; while :; do sleep 0.01; done'`
	allocation := withSignal(t, `trap 'exit 0' USR1; sleep 600 & `+saver+` & wait`)
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	n.assign(stopped(signalled(allocation)))
	n.await("a", "has lost its shell", onlyProcessExited)
	n.awaitLines("a", 0, 2)
	n.touch("a", "go")
	wantExits(t, n.awaitDone("a"), "0 stopped")
	n.wantLines(0, "ready", "saving", "saved")
}

func TestSIGTERMFollowsOnceTheScriptHasHadItsTime(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	allocation := withSignal(t, `trap 'echo got it' USR1; trap 'echo terminated; exit 7' TERM; echo ready; while :; do sleep 600 & wait; done`)
	allocation.Spec.Signal.Before = new(spec.Duration(100 * time.Millisecond))
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	n.assign(stopped(signalled(allocation)))
	n.awaitLines("a", 0, 3)
	killed := stopped(signalled(allocation))
	n.await("a", "has exited", onlyProcessExited)
	killed.Kill = true // A sleep may have started after SIGTERM.
	wantExits(t, n.run(killed), "7 stopped")
	n.wantLines(0, "ready", "got it", "terminated")
}

func TestSignalThatNobodyHandlesIsNotSentAndDelaysNoStop(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	allocation := withSignal(t, "echo ready; exec sleep 600")
	n.assign(allocation)
	n.awaitLines("a", 0, 1)
	status := n.run(stopped(signalled(allocation)))
	wantExits(t, status, "143 SIGTERM stopped")
	if len(status.Warnings) != 1 {
		t.Fatalf("the warnings are %+v, want one", status.Warnings)
	}
	wantCause(t, &status.Warnings[0], spec.CauseSignalUnhandled, "SIGUSR1")
}
