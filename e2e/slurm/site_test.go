// Package slurm submits the same batch scripts to a real Slurm and to Ringside, on the same two hosts, and compares what they did.
//
//	go test -v ./e2e/slurm
//	RINGSIDE_TEST_FULL=1 go test -v ./e2e/slurm
package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
)

// What each node has, under both schedulers.
const (
	nodeGPUs     = 2
	nodeCPUs     = 16
	nodeMemoryMB = 16384
)

var nodeNames = []string{"node-1", "node-2"}

// site is a login host and two nodes, each with an address and a host name of its own. They share their files.
type site struct {
	network *testcluster.Network
	dir     string
}

func newSite(t *testing.T, network *testcluster.Network) *site {
	s := &site{network: network, dir: t.TempDir()}
	hosts := "127.0.0.1 localhost\n" + testcluster.BridgeAddress + " login\n"
	for _, name := range nodeNames {
		hosts += network.Host(name).Address + " " + name + "\n"
	}
	writeFile(t, filepath.Join(s.dir, "hosts"), hosts)
	return s
}

// named is the words that give a command a host name, and the site's /etc/hosts.
func (s *site) named(host string) []string {
	setup := fmt.Sprintf(`hostname %s && mount --bind %s/hosts /etc/hosts && exec "$@"`, host, s.dir)
	return []string{"unshare", "--uts", "--mount", "sh", "-c", setup, "-"}
}

// start starts a command on a host.
func (s *site) start(t *testing.T, host, dir string, env []string, args ...string) *testcluster.Process {
	t.Helper()
	args = append(s.named(host), args...)
	if host != "login" {
		args = append(s.network.Host(host).Enter(), args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = env
	return testcluster.StartProcess(t, cmd)
}

// scheduler is Slurm or Ringside, as its user at the login host sees it.
type scheduler interface {
	// environment is the user's, in which sbatch is this scheduler's. Its PATH starts with the given folders.
	environment(path ...string) []string
	// finish waits for the queue to empty, and returns the jobs that have ended since its last call.
	finish(t *testing.T) []job
	// warn has a job sent its --signal now.
	warn(t *testing.T, id string)
	cancel(t *testing.T, id string)
}

// job is one that has ended, or one task of an array.
type job struct {
	id, arrayID string
	// name is the same under both schedulers: the job's name, and its index in an array.
	name string
	// end is "exit N" or "cancelled".
	end string
}

func jobName(name, index string) string {
	if index == "" {
		return name
	}
	return name + "[" + index + "]"
}

// userEnvironment is a machine's, less the variables that describe a job or its GPUs.
func userEnvironment(m *testcluster.Machine, path []string) []string {
	env := slices.DeleteFunc(slices.Clone(m.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains([]string{"TEST_MACHINE", "RINGSIDE_SERVER", "RINGSIDE_TOKEN", "GORACE"}, name)
	})
	return append(env, "PATH="+strings.Join(append(path, "/usr/sbin:/usr/bin:/sbin:/bin"), ":"), "LC_ALL=C")
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inCheckout(path string) string { return filepath.Join(testenv.Root(), path) }
