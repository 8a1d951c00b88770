package testcluster

import (
	"crypto/rand"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Machine is an environment of its own in which to run ringside: an empty home,
// no GPU, and none of the developer's settings.
type Machine struct {
	T    testing.TB
	Home string
	// Program is the ringside that it runs.
	Program string
	// Env is what processes get. Later entries win.
	Env  []string
	mark string
}

// NewMachine makes a machine. Whatever descends from its processes is killed when the test ends.
func NewMachine(t testing.TB) *Machine {
	t.Helper()
	m := &Machine{T: t, Program: Program(t), Home: t.TempDir(), mark: "TEST_MACHINE=" + rand.Text()}
	m.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "RINGSIDE_") }),
		m.mark, "HOME="+m.Home, "XDG_DATA_HOME=", "XDG_CONFIG_HOME=", "CUDA_VISIBLE_DEVICES=", "GORACE=atexit_sleep_ms=0")
	t.Cleanup(func() {
		for left := m.Processes(); len(left) > 0; left = m.Processes() {
			for _, pid := range left {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	})
	return m
}

// Processes lists the machine's processes, and all that descend from them.
func (m *Machine) Processes() []int { return processesWith(m.mark) }

// Command is ringside with arguments, ready for [StartProcess].
func (m *Machine) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(m.Program, args...)
	cmd.Env = slices.Clone(m.Env)
	cmd.Dir = m.Home
	return cmd
}

// Start starts ringside.
func (m *Machine) Start(args ...string) *Process {
	m.T.Helper()
	return StartProcess(m.T, m.Command(args...))
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs ringside to its end.
func (m *Machine) Run(args ...string) Result {
	m.T.Helper()
	p := m.Start(args...)
	code := p.Wait()
	return Result{code, p.Stdout.String(), p.Stderr.String()}
}

// MustRun is Run for a command that has to exit 0. It returns the standard output.
func (m *Machine) MustRun(args ...string) string {
	m.T.Helper()
	result := m.Run(args...)
	if result.Code != 0 {
		m.T.Fatalf("ringside %v exited with %d", args, result.Code)
	}
	return result.Stdout
}
