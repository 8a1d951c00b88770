package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/standin"
	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// withCapability is a command under which another runs as nobody, with one ambient capability, as systemd would give it.
func withCapability(t *testing.T, m *testcluster.Machine, capability string) []string {
	t.Helper()
	prefix := []string{testenv.NeedTool(t, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=+" + capability, "--ambient-caps=+" + capability}
	if exec.Command(prefix[0], append(prefix[1:], "true")...).Run() != nil {
		testenv.Missing(t, "root with the capability "+capability)
	}
	program := testcluster.Must(os.ReadFile(m.Program))(t)
	m.Program = filepath.Join(m.Home, "ringside") // where nobody can reach it
	if err := errors.Join(os.WriteFile(m.Program, program, 0o755), os.Chmod(m.Home, 0o777), os.Chmod(filepath.Dir(m.Home), 0o711)); err != nil {
		t.Fatal(err)
	}
	return prefix
}

func TestRanksDoNotInheritTheWorkersRightToTheKernelsLog(t *testing.T) {
	t.Parallel()
	wantText(t, source(t, "deploy/ringside-worker.service"), "\nAmbientCapabilities=CAP_SYSLOG\n")
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	c.WorkerPrefix = withCapability(t, c.Machine, "syslog")
	c.StartWorker("node-1")
	rank := c.MustRun("run", "--", "grep CapEff /proc/self/status")
	worker := readFile(t, fmt.Sprintf("/proc/%d/status", c.Workers["node-1"].PID()))
	wantText(t, worker, "CapEff:\t0000000400000000")
	wantText(t, rank, "CapEff:\t0000000000000000")
}

func TestALowMemlockLimitIsAFaultOnlyForRanksWithoutTheCapability(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: -1})
	root := standin.NewHardware(t, 1, 1).Root
	capable := withCapability(t, c.Machine, "ipc_lock")
	limited := []string{"sh", "-c", `ulimit -l 64 && exec "$@"`, "sh"}
	if err := os.Chmod(root, 0o755); err != nil {
		t.Fatal(err)
	}
	memlock := func(prefix []string, args ...string) string {
		words := slices.Concat(limited, prefix, []string{c.Program, "doctor", "--host-root", root}, args)
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Env = c.Env
		output, _ := cmd.Output() // other checks fail here
		for line := range strings.Lines(string(output)) {
			if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "memlock" {
				return fields[0]
			}
		}
		return string(output)
	}
	if got := []string{memlock(capable), memlock(capable[:4]), memlock(nil, "--run-as", "owner")}; !slices.Equal(got, []string{"ok", "failed", "failed"}) {
		t.Errorf("with the capability, without it, and under --run-as, doctor says %q", got)
	}
	c.WorkerPrefix = limited
	c.StartWorker("node-1", "--host-root", root, "--run-as", "owner")
	c.AwaitNode("node-1", "warns of the limit", hasFinding(spec.CauseRDMAMemlock))
}
