package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ringside/internal/oracle"
	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

const notAGPUResult = "nothing here is a GPU or NCCL result"

// gpuCheck runs scripts/gpu-check on stand-in GPUs, and returns what it printed.
func gpuCheck(t *testing.T, gpus, wantCode int, only string, env ...string) string {
	t.Helper()
	testenv.NeedTool(t, "python3")
	bin := t.TempDir()
	for _, program := range []string{testcluster.Program(t), standin.Program(t)} {
		if err := os.Symlink(program, filepath.Join(bin, filepath.Base(program))); err != nil {
			t.Fatal(err)
		}
	}
	m := testcluster.NewMachine(t)
	cmd := exec.Command(filepath.Join(testenv.Root(), "scripts/gpu-check"), "--bin", bin, "--only", only)
	cmd.Env, cmd.Dir = append(append(m.Env, standin.Build(t).Env(gpus)...), env...), m.Home
	p := testcluster.StartProcess(t, cmd)
	if code := p.Wait(); code != wantCode {
		t.Fatalf("gpu-check exited with %d, want %d", code, wantCode)
	}
	testenv.Eventually(t, "gpu-check has left no process", func() bool { return len(m.Processes()) == 0 })
	return p.Stdout.String() + p.Stderr.String()
}

func testPython(t *testing.T) string {
	return filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with torch"), "bin", "python")
}

func TestGPUCheckPassesOnOneStandInAndSaysThatItIsOne(t *testing.T) {
	if testing.Short() {
		t.Skip("the other tests of the script start the same programs")
	}
	only := "^(bench|cpu|drill|speed|parity repeated_mlp, ranks=2|oracle mlp-adam, ranks=4)"
	if testenv.Full() {
		only = ""
	}
	output := gpuCheck(t, 1, 0, only, "PYTHON="+testPython(t), "RINGSIDE_TESTDATA="+testenv.NeedData(t))
	wantText(t, output, notAGPUResult, " 0 failed, 0 skipped", "passed  bench hierarchy", "agree bit for bit",
		"passed  oracle mlp-adam, ranks=4", "rehearsed, with no figures", "sendrecv 32768 B", "passed  speed of training", "a small ResNet-18")
}

func TestGPUCheckSaysWhatItSkips(t *testing.T) {
	bare := filepath.Join(t.TempDir(), "python")
	if err := os.WriteFile(bare, []byte("#!/bin/sh\nexec '"+testPython(t)+"' -S \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	output := gpuCheck(t, 4, 0, "hierarchy|oracle mlp|speed of coll", "PYTHON="+bare)
	wantText(t, output, notAGPUResult, "4 x "+standin.DeviceName, "has no torch", "RINGSIDE_TESTDATA is not set", "1 passed, 0 failed")
}

func TestGPUCheckFailsWhenSomethingIsWrong(t *testing.T) {
	output := gpuCheck(t, 2, 1, "bench (all_reduce|broadcast)|cpu repeated_mlp|oracle mlp-adam, ranks=2, zero=0, b",
		"RINGSIDE_STANDIN_DAMAGE=1", "RINGSIDE_TESTDATA="+testenv.NeedData(t))
	wantText(t, output, "FAILED  bench all_reduce", "wrong-result", "passed  bench broadcast",
		"FAILED  cpu repeated_mlp", "FAILED  oracle "+oracle.MLP, "error is")

	output = gpuCheck(t, 1, 2, "", "RINGSIDE_NCCL_LIBRARY="+t.TempDir())
	if wantText(t, output, "cannot run here", "libnccl.so.2"); strings.Contains(output, "passed") {
		t.Errorf("something passed without NCCL:\n%s", output)
	}
}
