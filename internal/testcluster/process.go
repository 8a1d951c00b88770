package testcluster

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ringside/internal/testenv"
)

// Process is a program that a test started. It is killed when the test ends.
type Process struct {
	Stdout, Stderr Output
	t              testing.TB
	cmd            *exec.Cmd
	exited         chan struct{}
}

// Output is what a process has written so far.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// resetIgnoredSignals keeps children from inheriting the signals that nohup or a script's & has the tests ignore.
// A signal that has a handler returns to its default in a child.
var resetIgnoredSignals = sync.OnceFunc(func() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
})

// StartProcess starts a command, and keeps its output, unless that goes to a file.
func StartProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	resetIgnoredSignals()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	if _, isFile := cmd.Stdout.(*os.File); !isFile {
		cmd.Stdout = &p.Stdout
	}
	if _, isFile := cmd.Stderr.(*os.File); !isFile {
		cmd.Stderr = &p.Stderr
	}
	cmd.WaitDelay = time.Second
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = testenv.DieWithUs(syscall.SIGKILL)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the exit code says what happened
	}()
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.Stderr.String(), "WARNING: DATA RACE") {
			t.Errorf("%v had a data race", cmd.Args[1:])
		}
		if t.Failed() {
			t.Logf("%v wrote:\n%s%s", cmd.Args[1:], lastOf(p.Stdout.String()), lastOf(p.Stderr.String()))
		}
	})
	return p
}

func lastOf(text string) string { return text[max(len(text)-8000, 0):] }

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill returns once SIGKILL has ended the process.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(3 * testenv.Patience):
		p.t.Fatalf("gave up waiting for %v to end", p.cmd.Args[1:])
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await returns the match and its groups once a pattern appears in either output.
func (p *Process) Await(pattern string) []string {
	p.t.Helper()
	var match []string
	re := regexp.MustCompile(pattern)
	testenv.Eventually(p.t, "the output has "+pattern, func() bool {
		exited := p.Exited()
		match = re.FindStringSubmatch(p.Stdout.String() + p.Stderr.String())
		if match == nil && exited {
			p.t.Fatalf("%v ended without printing %s", p.cmd.Args[1:], pattern)
		}
		return match != nil
	})
	return match
}

// processesWith lists the processes whose environment has an entry.
func processesWith(entry string) []int {
	var pids []int
	folders, _ := os.ReadDir("/proc")
	for _, folder := range folders {
		pid, err := strconv.Atoi(folder.Name())
		if err != nil {
			continue
		}
		if env, _ := os.ReadFile("/proc/" + folder.Name() + "/environ"); bytes.Contains(env, []byte(entry+"\x00")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// describeProcesses has a line for each process: its id and its command.
func describeProcesses(pids []int) string {
	var lines strings.Builder
	for _, pid := range pids {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // it may have ended since
		fmt.Fprintf(&lines, "%d %.300s\n", pid, bytes.ReplaceAll(command, []byte{0}, []byte(" ")))
	}
	return lines.String()
}

// behind makes a command run under a prefix command, such as nsenter.
func behind(cmd *exec.Cmd, prefix []string) *exec.Cmd {
	if len(prefix) > 0 {
		cmd.Args = slices.Concat(prefix, cmd.Args)
		cmd.Path, cmd.Err = exec.LookPath(prefix[0])
	}
	return cmd
}
