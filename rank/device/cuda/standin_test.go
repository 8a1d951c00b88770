//go:build !cuda

package cuda

import (
	"os/exec"
	"path/filepath"
	"testing"

	"ringside/internal/standin"
	"ringside/internal/testenv"
)

func TestOnTheStandIns(t *testing.T) { standin.GoTest(t) }

func TestCommittedPTXIsFreshAndAssembles(t *testing.T) {
	testenv.NeedTool(t, filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_CUDA", "nvcc"), "bin", "nvcc"))
	standin.Build(t) // reads the kernels, which tells Go's test cache of them
	if output, err := exec.Command(filepath.Join(testenv.Root(), "scripts/generate-ptx"), "--check").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
