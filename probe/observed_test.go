package probe_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"ringside/internal/testenv"
	"ringside/wire"
)

// observed is a script of testdata that has run to its end under the probe.
type observed struct {
	stdout, stderr []byte
	folder         string
	states         []wire.ProbeState
	steps          []wire.ProbeSteps
}

// pythonIn returns the Python of the environment that a variable names.
func pythonIn(t *testing.T, variable string) string {
	return filepath.Join(testenv.NeedDir(t, variable, "Python with PyTorch"), "bin", "python")
}

// probeVariables have a Python load the checkout's probe, which writes to the folder.
func probeVariables(folder string) []string {
	return []string{
		"PYTHONPATH=" + filepath.Join(testenv.Root(), "probe", "python"),
		wire.ProbeFolderVariable + "=" + folder,
		wire.ProbeStepsVariable + "=" + filepath.Join(folder, "steps"),
	}
}

// scriptEnvironment keeps PyTorch to one thread and to loopback.
func scriptEnvironment(variables ...string) []string {
	return slices.Concat(os.Environ(), []string{"PYTHONDONTWRITEBYTECODE=1", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo"}, variables)
}

// withEachPython runs a test with the newest PyTorch and with the oldest.
func withEachPython(t *testing.T, test func(t *testing.T, python string)) {
	t.Parallel()
	for name, variable := range map[string]string{"new": "RINGSIDE_TEST_PYTHON", "old": "RINGSIDE_TEST_OLD_PYTHON"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, pythonIn(t, variable))
		})
	}
}

// runScript runs a script without the probe, unless the variables bring it.
func runScript(t *testing.T, variables []string, python, script string, args ...string) (stdout, stderr []byte) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, python, append([]string{filepath.Join("testdata", script)}, args...)...)
	scratch := t.TempDir()
	command.Env = scriptEnvironment("PYTHONPATH=", "TMPDIR="+scratch, "PYTHONWARNINGS=ignore:pkg_resources", "TORCHINDUCTOR_COMPILE_THREADS=1")
	command.Env = append(command.Env, testenv.OfflineLoggers(t)...)
	command.Env = append(command.Env, variables...)
	var errors bytes.Buffer
	command.Stderr = &errors
	// The script's ranks end with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command.Args, err, errors.Bytes())
	}
	return stdout, errors.Bytes()
}

// observe fails the test if a part of the probe turned itself off.
func observe(t *testing.T, python, script string, args ...string) observed {
	t.Helper()
	run := observed{folder: t.TempDir()}
	stepsFile := filepath.Join(run.folder, "steps")
	if err := os.WriteFile(stepsFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	variables := append(probeVariables(run.folder),
		"RINGSIDE_ARTIFACTS="+run.folder, "TORCH_FR_BUFFER_SIZE=2000", wire.ProbeLoggedVariable+"="+filepath.Join(run.folder, "logged"))
	run.stdout, run.stderr = runScript(t, variables, python, script, args...)

	run.states = statesIn(t, run.folder)
	for _, state := range run.states {
		if len(state.Off) > 0 {
			t.Fatalf("parts of rank %d's probe turned off: %v", state.WorldRank, state.Off)
		}
	}
	run.steps = decodeLines[wire.ProbeSteps](t, contentsOf(t, stepsFile))
	return run
}

// statesIn returns the latest state of each process that reports to the folder.
func statesIn(t *testing.T, folder string) (states []wire.ProbeState) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(folder, "*.json"))
	for _, path := range paths {
		var state wire.ProbeState
		if err := json.Unmarshal(contentsOf(t, path), &state); err != nil {
			t.Fatalf("read %s: %v", path, err)
		}
		states = append(states, state)
	}
	return states
}

func contentsOf(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decodeLines[T any](t *testing.T, data []byte) []T {
	t.Helper()
	var values []T
	for line := range bytes.Lines(data) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			t.Fatalf("read %s: %v", line, err)
		}
		values = append(values, value)
	}
	return values
}
