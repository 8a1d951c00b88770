package standin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ringside/internal/testenv"
)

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
