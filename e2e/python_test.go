package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

// pythonCluster has PyTorch and py-spy on its workers' PATH.
func pythonCluster(t *testing.T) *testcluster.Cluster {
	t.Helper()
	return clusterWithPython(t, "RINGSIDE_TEST_PYTHON", "a Python with PyTorch", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1")
}

// clusterWithPython gives its workers the Python environment that a variable names.
func clusterWithPython(t *testing.T, variable, what string, env ...string) *testcluster.Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	prefix := testenv.NeedDir(t, variable, what)
	env = append(env, "PATH="+prefix+"/bin:"+os.Getenv("PATH"), "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1")
	return testcluster.Start(t, testcluster.Options{WorkerEnv: env})
}

func testPython(t *testing.T) string {
	return filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a Python with torch"), "bin", "python")
}

// runScript runs a Python file of the checkout in a folder, and returns what it printed.
func runScript(t *testing.T, dir, script string, args ...string) (string, error) {
	cmd := exec.Command(testPython(t), append([]string{"-B", filepath.Join(testenv.Root(), script)}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1", "PYTHONWARNINGS=ignore")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func mustRunScript(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	output, err := runScript(t, dir, script, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}
