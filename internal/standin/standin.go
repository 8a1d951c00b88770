// Package standin lets tests run the real ringside-cuda on a machine with no GPU.
// It builds stand-ins for libcuda, libnccl, libcublas and libnvidia-ml from src/,
// against the real headers. They are strict, since on most days they are the only check.
// They cannot show that PTX runs or how fast anything is, and are never shipped.
//
// These variables steer them:
//
//	RINGSIDE_STANDIN_GPUS          how many GPUs the host has
//	RINGSIDE_STANDIN_FAIL          FUNCTION=ERROR, or FUNCTION=ERROR@N from its N-th call on; see [Hang]
//	RINGSIDE_STANDIN_WARNING       what NCCL warns when it fails so
//	RINGSIDE_STANDIN_DAMAGE        1 spoils one element of each float32 reduction
//	RINGSIDE_STANDIN_PROCESSES     a file with a line for each process that NVML sees: its GPU and its id
//	RINGSIDE_STANDIN_NCCL_VERSION  the code that ncclGetVersion gives
//	RINGSIDE_STANDIN_HARDWARE      a file that describes the host's GPUs and adapters; see [Hardware]
//	RINGSIDE_STANDIN_HOLDERS       a folder in which processes note that they have a GPU, or NVML, open
package standin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"ringside/internal/testenv"
)

// DeviceName is part of the name of every stand-in GPU.
const DeviceName = "Stand-in GPU"

// Hang is an ERROR with which ncclCommInitRank, ncclGroupEnd or ncclCommFinalize never finishes.
const Hang = "15"

// Libraries holds the folder of each stand-in, so that a test can leave one out.
type Libraries struct{ Driver, NCCL, CuBLAS, NVML string }

// Env is what a process needs in its environment to see a host with that many stand-in GPUs.
func (l Libraries) Env(gpus int) []string {
	visible := make([]string, gpus)
	for i := range visible {
		visible[i] = strconv.Itoa(i)
	}
	return []string{
		"LD_LIBRARY_PATH=" + l.Driver + ":" + l.NVML,
		"RINGSIDE_NCCL_LIBRARY=" + l.NCCL,
		"RINGSIDE_CUBLAS_LIBRARY=" + l.CuBLAS,
		"RINGSIDE_STANDIN_GPUS=" + strconv.Itoa(gpus),
		"CUDA_VISIBLE_DEVICES=" + strings.Join(visible, ","),
	}
}

// toolkit is the folder with CUDA's include and lib.
func toolkit(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "Linux")
	}
	return target(testenv.NeedDir(t, "RINGSIDE_TEST_CUDA", "the headers of CUDA 12"), "cuda.h")
}

// target is the folder of an installation whose include has a header.
func target(prefix, header string) string {
	headers, _ := filepath.Glob(filepath.Join(prefix, "targets", "*", "include", header))
	if len(headers) == 0 {
		return prefix
	}
	return filepath.Dir(filepath.Dir(headers[0]))
}

// Build compiles the stand-ins, unless the user's cache has them for these sources.
func Build(t testing.TB) Libraries {
	t.Helper()
	compiler := testenv.NeedTool(t, "g++")
	src := filepath.Join(testenv.Root(), "internal/standin/src")
	kernels := filepath.Join(testenv.Root(), "rank/device/cuda/kernels")
	flags := []string{
		"-std=c++17", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-fno-semantic-interposition",
		"-Wl,--no-undefined", "-I", kernels,
		"-isystem", filepath.Join(toolkit(t), "include"),
		"-isystem", filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_NCCL", "NCCL"), "include"),
		"-isystem", filepath.Join(target(testenv.NeedDir(t, "RINGSIDE_TEST_CUBLAS", "the headers of cuBLAS"), "cublas_v2.h"), "include"),
		"-isystem", strings.TrimSpace(run(t, goCommand("list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml"))),
	}
	dir := cached(t, digest(t, strings.Join(flags, " "), src, kernels))
	libs := Libraries{
		Driver: filepath.Join(dir, "driver"), NCCL: filepath.Join(dir, "nccl"),
		CuBLAS: filepath.Join(dir, "cublas"), NVML: filepath.Join(dir, "nvml"),
	}
	defer lock(t, dir)()
	built := filepath.Join(dir, "built")
	if _, err := os.Stat(built); err == nil {
		return libs
	}

	compile := func(folder, name, pattern string, more ...string) error {
		sources, _ := filepath.Glob(filepath.Join(src, pattern))
		cmd := exec.Command(compiler, "-o", filepath.Join(folder, name), "-Wl,-soname,"+name)
		cmd.Args = slices.Concat(cmd.Args, flags, sources, more)
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("compile %s: %w\n%s", name, err, output)
		}
		return nil
	}
	var group errgroup.Group
	group.Go(func() error { return compile(libs.NVML, "libnvidia-ml.so.1", "nvml.cc") })
	if err := compile(libs.Driver, "libcuda.so.1", "driver_*.cc"); err != nil {
		t.Fatal(errors.Join(err, group.Wait()))
	}
	driver := filepath.Join(libs.Driver, "libcuda.so.1")
	rpath := "-Wl,-rpath," + libs.Driver
	group.Go(func() error { return compile(libs.NCCL, "libnccl.so.2", "nccl_*.cc", driver, rpath) })
	// Only at -O3 does g++ vectorise the product's inner loop.
	group.Go(func() error { return compile(libs.CuBLAS, "libcublas.so.12", "cublas.cc", "-O3", driver, rpath) })
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(built, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	return libs
}

// Host is what a worker needs in its environment to be a node with that many
// stand-in GPUs, and ringside-cuda on its PATH.
func Host(t testing.TB, gpus int) []string {
	t.Helper()
	return append(Build(t).Env(gpus), "PATH="+filepath.Dir(Program(t))+":"+os.Getenv("PATH"))
}

func goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = testenv.Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
	return cmd
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, output, &stderr)
	}
	return string(output)
}
