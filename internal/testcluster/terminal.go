package testcluster

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"ringside/internal/testenv"
)

// Terminal is a process under a pseudo-terminal of 30 rows and 100 columns. Its Stdout has what the screen got.
type Terminal struct {
	*Process
	master, slave *os.File
	modes         term.State // before the process started
	seen          int        // how much of the output Expect has passed
}

// StartInTerminal starts ringside as a user at a terminal does.
func (m *Machine) StartInTerminal(t testing.TB, args ...string) *Terminal {
	t.Helper()
	master, slave, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		slave.Close()
		master.Close()
	})
	terminal := &Terminal{master: master, slave: slave, modes: *Must(term.GetState(int(slave.Fd())))(t)}
	if err := pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 100}); err != nil {
		t.Fatal(err)
	}
	cmd := m.Command(args...)
	cmd.Env = append(cmd.Env, "TERM=vt100", "SHELL=/bin/bash")
	terminal.Process = startOn(t, cmd, slave)
	go io.Copy(&terminal.Stdout, master) //nolint:errcheck // it ends when the slave is closed
	return terminal
}

func startOn(t testing.TB, cmd *exec.Cmd, slave *os.File) *Process {
	t.Helper()
	cmd.Stdin = slave
	cmd.Stdout = slave
	cmd.Stderr = slave
	cmd.SysProcAttr = testenv.DieWithUs(syscall.SIGKILL)
	cmd.SysProcAttr.Setsid = true
	cmd.SysProcAttr.Setctty = true
	return StartProcess(t, cmd)
}

// Type presses keys.
func (p *Terminal) Type(keys string) {
	p.t.Helper()
	Must(p.master.WriteString(keys))(p.t)
}

// Expect returns the match and its groups once a pattern appears, after the last one that was expected.
func (p *Terminal) Expect(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	testenv.Eventually(p.t, "the screen has "+pattern, func() bool {
		screen := p.Stdout.String()[p.seen:]
		match = re.FindStringSubmatch(screen)
		if match != nil {
			p.seen += re.FindStringIndex(screen)[1]
		}
		return match != nil
	})
	return match
}

// Resize changes the window's size.
func (p *Terminal) Resize(rows, columns uint16) {
	p.t.Helper()
	if err := pty.Setsize(p.master, &pty.Winsize{Rows: rows, Cols: columns}); err != nil {
		p.t.Fatal(err)
	}
}

// WantExit also checks that the process left the terminal's modes as it found them.
func (p *Terminal) WantExit(code int) {
	p.t.Helper()
	if got := p.Wait(); got != code {
		p.t.Errorf("exited with %d, want %d", got, code)
	}
	if modes := *Must(term.GetState(int(p.slave.Fd())))(p.t); modes != p.modes {
		p.t.Errorf("left the terminal's modes as %+v, want %+v", modes, p.modes)
	}
}
