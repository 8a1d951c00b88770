package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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
	return gpuCheckWith(t, gpus, wantCode, []string{"--only", only}, env...)
}

func gpuCheckWith(t *testing.T, gpus, wantCode int, args []string, env ...string) string {
	t.Helper()
	testenv.NeedTool(t, "python3")
	bin := t.TempDir()
	for _, program := range []string{testcluster.Program(t), standin.Program(t)} {
		if err := os.Symlink(program, filepath.Join(bin, filepath.Base(program))); err != nil {
			t.Fatal(err)
		}
	}
	m := testcluster.NewMachine(t)
	cmd := exec.Command(filepath.Join(testenv.Root(), "scripts/gpu-check"), append([]string{"--bin", bin}, args...)...)
	cmd.Env = slices.Concat(m.Env, standin.Build(t).Env(gpus), env)
	cmd.Dir = m.Home
	p := testcluster.StartProcess(t, cmd)
	if code := p.Wait(); code != wantCode {
		t.Fatalf("gpu-check exited with %d, want %d", code, wantCode)
	}
	testenv.Eventually(t, "gpu-check has left no process", func() bool { return len(m.Processes()) == 0 })
	return p.Stdout.String() + p.Stderr.String()
}

func TestGPUCheckPassesOnOneStandInAndSaysThatItIsOne(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("the other tests of the script start the same programs")
	}
	only := "^(doctor|telemetry|diagnose|bench|cpu|drill|speed|parity repeated_mlp, ranks=2|oracle mlp-adam, ranks=4|oracle bert-lamb, ranks=2, tensor)"
	if testenv.Full() {
		only = "^[^spi]|^speed|^parity"
	}
	// NVML lists each rank as a process on the GPU, which all five workers share.
	env := append(standin.NewHardware(t, 1, 0).Env(), "RINGSIDE_STANDIN_HARDWARE=", "PYTHON="+testPython(t), "RINGSIDE_TESTDATA="+testenv.NeedData(t))
	output := gpuCheck(t, 1, 0, only, env...)
	wantText(t, output, "\n\npassed  doctor", "passed  telemetry", "gpu_temperature 40", "passed  diagnose node", "named the drilled node", "passed  diagnose soak")
	wantText(t, output, notAGPUResult, " 0 failed, 0 skipped", "passed  bench hierarchy", "agree bit for bit",
		"passed  oracle mlp-adam, ranks=4", "rehearsed, with no figures", "sendrecv 32768 B", "passed  speed of training", "a small ResNet-18")
	wantText(t, output, "passed  oracle bert-lamb, ranks=2, tensor_parallel=2")
}

func TestGPUCheckRehearsesTheProbesChecksOnGloo(t *testing.T) {
	t.Parallel()
	needFull(t)
	python := "PYTHON=" + testPython(t)
	for _, only := range []string{"probe hang", "probe (straggler|nan|fp16)", "probe (losses|waits)", "probe (cost|profile)"} {
		wantText(t, gpuCheck(t, 2, 0, only, python), "rehearsed on gloo", " 0 failed, 0 skipped")
	}
	wantText(t, gpuCheck(t, 1, 0, "probe straggler|hierarchy", python), "skipped probe straggler: it needs 2 GPUs")
}

func TestGPUCheckSaysWhatItSkips(t *testing.T) {
	t.Parallel()
	bare := filepath.Join(t.TempDir(), "python")
	if err := os.WriteFile(bare, []byte("#!/bin/sh\nexec '"+testPython(t)+"' -S \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	output := gpuCheck(t, 4, 0, "hierarchy|oracle mlp|speed of coll", "PYTHON="+bare)
	wantText(t, output, notAGPUResult, "4 x "+standin.DeviceName, "has no torch", "RINGSIDE_TESTDATA is not set", "1 passed, 0 failed")
}

func TestGPUCheckFailsWhenSomethingIsWrong(t *testing.T) {
	t.Parallel()
	output := gpuCheck(t, 2, 1, "bench (all_reduce|broadcast)|cpu repeated_mlp|oracle mlp-adam, ranks=2, zero=0, b",
		"RINGSIDE_STANDIN_DAMAGE=1", "RINGSIDE_TESTDATA="+testenv.NeedData(t))
	wantText(t, output, "FAILED  bench all_reduce", "wrong-result", "passed  bench broadcast",
		"FAILED  cpu repeated_mlp", "FAILED  oracle "+oracle.MLP, "error is")

	output = gpuCheck(t, 1, 2, "", "RINGSIDE_NCCL_LIBRARY="+t.TempDir())
	wantText(t, output, "cannot run here", "libnccl.so.2")
	if strings.Contains(output, "passed") {
		t.Errorf("something passed without NCCL:\n%s", output)
	}
}

func TestGPUCheckSkipsBF16BelowComputeCapability8(t *testing.T) {
	t.Parallel()
	host := standin.NewHardware(t, 2, 0)
	host.Set("*", "capability", 75)
	output := gpuCheck(t, 2, 0, "drill crash|parity repeated_mlp, ranks=2", host.Env()...)
	wantText(t, output, "skipped drill crash: bf16 needs compute capability 8.0, and a GPU here has 7.5", "1 passed, 0 failed, 2 skipped")
}

func TestGPUCheckEndsInTimeWhateverHangsAndSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	// The script says so itself if it reaches the limit.
	output := gpuCheckWith(t, 2, 1, []string{"--time-limit", "15", "--only", "bench", "--from", "bench reduce"}, "RINGSIDE_STANDIN_FAIL=ncclGroupEnd="+standin.Hang)
	wantText(t, output, "\n\nFAILED  bench reduce: it did not end in 3 s", "was running", "FAILED  bench broadcast", "To go on, add --from 'bench ", "0 passed")

	stuck := filepath.Join(t.TempDir(), "hardware")
	if err := syscall.Mkfifo(stuck, 0o600); err != nil { // the stand-in driver blocks as it opens this
		t.Fatal(err)
	}
	wantText(t, gpuCheckWith(t, 1, 2, []string{"--time-limit", "5"}, "RINGSIDE_STANDIN_HARDWARE="+stuck), "could not start, since it did not end")
}

// A script stands in for compute-sanitizer, which needs a GPU.
func TestGPUCheckRunsTheKernelsUnderTheSanitizerAndReadsItsSummary(t *testing.T) {
	t.Parallel()
	m := testcluster.NewMachine(t)
	sanitizer := write(m, "compute-sanitizer", `#!/bin/sh
case $2 in
memcheck) summary="ERROR SUMMARY: 0 errors" ;;
racecheck) summary="RACECHECK SUMMARY: 10 hazards displayed (10 errors, 0 warnings)" ;;
esac
log=$(dirname "$6")/$$.log
shift 6
"$@" && echo "========= $summary" >"$log"
`)
	output := gpuCheck(t, 1, 1, "sanitizer", "PATH="+filepath.Dir(sanitizer)+":"+os.Getenv("PATH"))
	wantText(t, output, "passed  sanitizer memcheck: no error in 5 processes", "FAILED  sanitizer racecheck: ========= RACECHECK SUMMARY: 10 hazards")
}

func TestThePackedGPUCheckIsSmallAndRunsWhereItIsUnpacked(t *testing.T) {
	t.Parallel()
	libs := standin.Build(t)
	m := testcluster.NewMachine(t)
	testenv.NeedTool(t, "python3")
	if exec.Command("git", "-C", testenv.Root(), "rev-parse").Run() != nil {
		testenv.Missing(t, "a git checkout")
	}
	pack := exec.Command(filepath.Join(testenv.Root(), "scripts/pack-gpu-check"), m.Home)
	pack.Env = append(os.Environ(), "RINGSIDE_TESTDATA="+testenv.NeedData(t))
	output, err := pack.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Logf("%s", output)
	visit := exec.Command("sh", "-c", "tar -xf gpu-check.tar.gz && gpu-check/scripts/gpu-check --only 'oracle mlp-adam, ranks=1'")
	visit.Env = slices.Concat(m.Env, libs.Env(1))
	visit.Dir = m.Home
	output, _ = visit.CombinedOutput()
	wantText(t, string(output), "1 passed, 0 failed")
}
