// Package testenv finds the tools and data that some tests need beyond Go. What
// is missing skips the test with the reason; where CI is set, it fails the test.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Missing ends a test that lacks what is described.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("needs %s, and CI may not skip", what)
	}
	t.Skipf("needs %s", what)
}

// NeedTool returns the path of a program on PATH.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// NeedDir returns the folder that an environment variable names, which holds what is described.
func NeedDir(t testing.TB, variable, what string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		Missing(t, what+" in the folder that "+variable+" names")
	}
	return dir
}

// NeedData returns a path within the reference data: PyTorch's answers and real logs.
func NeedData(t testing.TB, elem ...string) string {
	t.Helper()
	return filepath.Join(append([]string{NeedDir(t, "RINGSIDE_TESTDATA", "the reference data")}, elem...)...)
}

// root is found before any test can change the working folder, which starts as its package's.
var root = findRoot()

// Root is the top of the checkout.
func Root() string { return root }

func findRoot() string {
	dir, err := os.Getwd()
	if err != nil {
		return ""
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return ""
}

// Patience bounds every wait in a test. It is long because it only matters when
// the test is about to fail.
const Patience = 90 * time.Second

// Eventually returns once condition holds. It asks less often as the wait grows, which leaves the CPU to what it waits for.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	began := time.Now()
	for !condition() {
		waited := time.Since(began)
		if waited > Patience {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(5*time.Millisecond+waited/20, 100*time.Millisecond))
	}
}

// Full reports whether RINGSIDE_TEST_FULL asks for the long forms of tests.
func Full() bool { return os.Getenv("RINGSIDE_TEST_FULL") != "" }

// OfflineLoggers returns the variables that keep wandb, MLflow and Hugging Face off the network and out of the home folder.
func OfflineLoggers(t testing.TB) []string {
	dir := t.TempDir()
	return []string{
		"WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false",
		"WANDB_DIR=" + dir, "WANDB_CACHE_DIR=" + dir, "WANDB_CONFIG_DIR=" + dir, "WANDB_DATA_DIR=" + dir,
		"MLFLOW_TRACKING_URI=file://" + dir + "/mlruns", "MLFLOW_DISABLE_TELEMETRY=true",
		"HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1", "DO_NOT_TRACK=1",
	}
}
