package probe_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/testenv"
	"ringside/probe"
	"ringside/wire"
)

// bareProbe is the embedded probe, and a folder in which Python runs with it.
type bareProbe struct {
	t                      *testing.T
	python, dir, installed string
}

// newBareProbe has an empty module in place of PyTorch, which starts the probe with none of its parts.
func newBareProbe(t *testing.T) bareProbe {
	python := pythonIn(t, "RINGSIDE_TEST_PYTHON")
	t.Parallel()
	b := bareProbe{t: t, python: python, dir: t.TempDir(), installed: t.TempDir()}
	if err := os.CopyFS(b.installed, probe.Files()); err != nil {
		t.Fatal(err)
	}
	b.write("torch.py", "import ringside_probe\nringside_probe.PARTS = ()\n")
	return b
}

func (b bareProbe) write(name, text string) {
	if err := os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600); err != nil {
		b.t.Fatal(err)
	}
}

// run returns all that a script prints, and its exit status unless that is 0.
func (b bareProbe) run(script string, env ...string) string {
	b.write("script.py", script)
	ctx, cancel := context.WithTimeout(b.t.Context(), testenv.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, b.python, "script.py")
	cmd.Dir = b.dir
	cmd.Env = append([]string{"PYTHONPATH=" + b.installed + ":" + b.dir, "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1",
		wire.ProbeFolderVariable + "=" + b.dir, wire.ProbeStepsVariable + "=" + b.dir + "/steps-3"}, env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprint(string(output), err)
	}
	return string(output)
}

// runAsWithout fails the test if the probe changes what a script prints, or its exit status.
func (b bareProbe) runAsWithout(script string, env ...string) string {
	b.t.Helper()
	got := b.run(script, env...)
	torch, _ := os.ReadFile(filepath.Join(b.dir, "torch.py"))
	b.write("torch.py", "")
	want := b.run(script, "PYTHONPATH="+b.dir)
	b.write("torch.py", string(torch))
	if got != want {
		b.t.Errorf("with the probe the script prints\n%s\nand without it\n%s", got, want)
	}
	return got
}

func (b bareProbe) onlyState() wire.ProbeState {
	b.t.Helper()
	states := statesIn(b.t, b.dir)
	if len(states) != 1 {
		b.t.Fatalf("got the states %+v, want one", states)
	}
	return states[0]
}

func TestAPythonWithoutTorchLoadsAndWritesNothingMore(t *testing.T) {
	b := newBareProbe(t)
	b.runAsWithout(`import sys; print(sorted(set(sys.modules) - {"sitecustomize"}))`)
	if states := statesIn(b.t, b.dir); len(states) > 0 {
		t.Errorf("got the states %+v, want none", states)
	}
}

func TestTheHiddenSitecustomizeRunsAndFailsAsUsual(t *testing.T) {
	b := newBareProbe(t)
	b.write("sitecustomize.py", "import no_such_module")
	if got := b.runAsWithout(""); !strings.Contains(got, "no_such_module") {
		t.Errorf("got %q, want Python's report of the error", got)
	}
	b.write("sitecustomize.py", "print('customized')\nimport sys\nsys.path.append('added')\nvalue = 5")
	secondCopy := t.TempDir()
	if err := os.CopyFS(secondCopy, probe.Files()); err != nil {
		t.Fatal(err)
	}
	got := b.runAsWithout("import sitecustomize, sys, torch; print(sitecustomize.value, sys.path[-1])", "PYTHONPATH="+b.installed+":"+secondCopy+":"+b.dir)
	if want := "customized\n5 added\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	b.onlyState()
}

func TestAProbeThatCannotStartIsSilentAndSaysWhy(t *testing.T) {
	b := newBareProbe(t)
	b.runAsWithout("import torch; print('trained')", wire.ProbeFolderVariable+"=/no/such/folder")
	b.write("torch.py", "")
	b.runAsWithout("import sys; sys.version_info = (3, 6, 9); import torch; print('trained')")
	if off := b.onlyState().Off; !strings.Contains(off["probe"], "needs Python 3.7") {
		t.Errorf("got %q, want the reason", off)
	}
}

func TestAProbeWhoseThreadFailsLeavesNoStateThatWouldLookHung(t *testing.T) {
	b := newBareProbe(t)
	output := b.run(`
import glob, time, torch
from ringside_probe import stacks
while not glob.glob("*.json"):
    time.sleep(0.01)
stacks.script = stacks.uncaught_exception = None
`)
	if state := b.onlyState(); state.Uptime != 0 || !strings.Contains(state.Off["probe"], "TypeError") || output != "" {
		t.Errorf("got %+v and the output %q, want only the error", state, output)
	}
}

func TestAFailingPartAndAFieldThatIsNotJSONSpareTheRest(t *testing.T) {
	b := newBareProbe(t)
	output := b.run(`
import torch
from ringside_probe.parts import Part
Part("broken", None).on_report(lambda state: 1 / 0)
Part("odd", None).on_report(lambda state: state.update(step=4, pace={"step_time": float("nan")}))
`, "RANK=2")
	state := b.onlyState()
	if !strings.Contains(state.Off["broken"], "ZeroDivisionError") || state.Off["pace"] == "" || output != "" {
		t.Errorf("got %q and the output %q, want both errors and no output", state.Off, output)
	}
	if state.Step != 4 || state.WorldRank != 2 || !state.Exiting || *state.StartedBy != 3 {
		t.Errorf("got %+v, want the last report of rank 2, at step 4", state)
	}
}

func TestTheLastStateHasTheStackOfAnUncaughtException(t *testing.T) {
	b := newBareProbe(t)
	b.runAsWithout("import torch\ndef load():\n    raise ValueError('a bad batch')\nload()")
	state := b.onlyState()
	if len(state.Frames) != 2 || state.Frames[0].Function != "load" || state.Frames[0].Line != 3 || state.FramesAreOld {
		t.Errorf("got %+v, want load's line 3 and its caller", state)
	}
}

func TestAStuckProbeDoesNotKeepItsProcessAlive(t *testing.T) {
	output := newBareProbe(t).run(`
import time, torch
from ringside_probe import parts, reporter
reporter.EXIT_SECONDS = 0.1
parts.Part("stuck", None).on_report(lambda state: time.sleep(1000))
`)
	if output != "" {
		t.Errorf("got %q, want a quiet end", output)
	}
}

func TestTheProbesThreadShowsInNoWarningAndTakesNoSignal(t *testing.T) {
	newBareProbe(t).runAsWithout(`
import glob, os, signal, sys, threading, time, warnings, torch
while "ringside_probe" in sys.modules and not glob.glob("*.json"):
    time.sleep(0.01)
warnings.simplefilter("always")
if os.fork() == 0:
    os._exit(0)
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
os.kill(os.getpid(), signal.SIGUSR1)
time.sleep(0.1)
print(signal.sigwait({signal.SIGUSR1}), threading.active_count())
`)
}

func TestTheProbeUsesItsOwnNodesFolderWhenALauncherPassesOnAnothers(t *testing.T) {
	b := newBareProbe(t)
	b.run(`
import os, subprocess, sys
subprocess.run([sys.executable, "-c", "import torch"], env={**os.environ, "RINGSIDE_PROBE_DIR": "/on/the/leader"})
`, "RINGSIDE_SSH_SOCKET=keys.sock")
	b.onlyState()
}

func TestAForkedRankReportsAndItsDataLoadersDoNot(t *testing.T) {
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	b := newBareProbe(t)
	script, _ := os.ReadFile("testdata/children.py")
	if err := os.Remove(filepath.Join(b.dir, "torch.py")); err != nil {
		t.Fatal(err)
	}
	output := b.run(string(script))
	var rank, forked, spawned int
	if _, err := fmt.Sscan(output, &rank, &forked, &spawned); err != nil {
		t.Fatalf("%v in:\n%s", err, output)
	}
	states := statesIn(b.t, b.dir)
	if len(states) != 2 {
		t.Errorf("got %d states, want the launcher's and the rank's", len(states))
	}
	for _, state := range states {
		if isRank := state.PID == rank; state.Trains != isRank || isRank && state.Step != 1 || len(state.Off) > 0 {
			t.Errorf("the rank is %d and its loaders are %d and %d; got %+v", rank, forked, spawned, state)
		}
	}
}
