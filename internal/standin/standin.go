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
package standin

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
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
	src, kernels := filepath.Join(testenv.Root(), "internal/standin/src"), filepath.Join(testenv.Root(), "rank/device/cuda/kernels")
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
		cmd.Args = append(append(append(cmd.Args, flags...), sources...), more...)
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
	driver, rpath := filepath.Join(libs.Driver, "libcuda.so.1"), "-Wl,-rpath,"+libs.Driver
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

// once holds what this process has already built.
var once struct {
	sync.Mutex
	program string
}

// Program builds ringside-cuda as a release is built, with scripts/build-cuda, and returns its path.
func Program(t testing.TB) string {
	t.Helper()
	toolkit(t)
	testenv.NeedTool(t, "gcc")
	once.Lock()
	defer once.Unlock()
	if _, err := os.Stat(once.program); err == nil {
		return once.program
	}
	watchSources(t)
	dir := cached(t, digest(t, testenv.Root()))
	defer lock(t, dir)()
	program := filepath.Join(dir, "ringside-cuda")
	run(t, exec.Command(filepath.Join(testenv.Root(), "scripts/build-cuda"), program))
	once.program = program
	return program
}

// GoTest runs, on the stand-ins, the tests that the current package has under the tag cuda.
func GoTest(t *testing.T) {
	t.Helper()
	libs, cuda := Build(t), toolkit(t)
	watchSources(t)
	binary := filepath.Join(t.TempDir(), "cuda.test")
	build := exec.Command("go", "test", "-tags", "cuda", "-c", "-o", binary, ".")
	// The flags are those of scripts/build-cuda, so that both use one build of gorgonia.org/cu.
	build.Env = append(os.Environ(), "CGO_ENABLED=1",
		fmt.Sprintf("CGO_CFLAGS=-O2 -Wno-deprecated-declarations '-I%s/include'", cuda),
		fmt.Sprintf("CGO_LDFLAGS='-L%[1]s/lib/stubs' '-L%[1]s/lib64/stubs'", cuda))
	run(t, build)
	tests := exec.Command(binary, "-test.v", "-test.timeout="+testenv.Patience.String())
	tests.Env = append(os.Environ(), libs.Env(1)...)
	output := run(t, tests)
	if !strings.Contains(output, "--- PASS") {
		t.Fatalf("no test ran:\n%s", output)
	}
	t.Logf("on the stand-ins:\n%s", output)
}

func goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=1")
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

// watchSources reads what goes into ringside-cuda. Go's test cache sees only
// the files that a test opens itself, and would replay a result after they change.
func watchSources(t testing.TB) {
	t.Helper()
	var paths []string
	for _, path := range []string{"cmd/ringside-cuda", "rank", "spec", "wire", "scripts/build-cuda", "go.mod"} {
		paths = append(paths, filepath.Join(testenv.Root(), path))
	}
	digest(t, "", paths...)
}

// digest names a text together with every file under some paths.
func digest(t testing.TB, text string, paths ...string) string {
	t.Helper()
	hash := sha256.New()
	hash.Write([]byte(text))
	for _, root := range paths {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			fmt.Fprintf(hash, "%s %d %s", path, len(content), content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// cached is a folder that outlives the test, as Go's own build cache does.
func cached(t testing.TB, name string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "ringside-standin", name)
	if err != nil || os.MkdirAll(dir, 0o755) != nil {
		return t.TempDir()
	}
	return dir
}

// lock keeps other test processes out of a folder until its result is called.
func lock(t testing.TB, dir string) (unlock func()) {
	t.Helper()
	file := flock.New(filepath.Join(dir, "lock"))
	if err := file.Lock(); err != nil {
		t.Fatal(err)
	}
	return func() { _ = file.Close() }
}
