package supervisor

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"ringside/worker/proc"
)

// idleFor is how long a supervisor waits for another allocation, unless it is the only one that waits.
const idleFor = 5 * time.Second

// Pool starts supervisors ahead of their allocations, and gives one that has finished the next
// allocation, because starting the program takes longer than all the rest of a run's start.
type Pool struct {
	program *proc.Program
	env     []string

	mu     sync.Mutex
	idle   []*member // the latest last
	closed bool
	tasks  sync.WaitGroup
}

// member is a supervisor's process. It exits once control is closed and it has no allocation.
type member struct {
	cmd     *exec.Cmd
	control *net.UnixConn
	timer   *time.Timer
	said    bytes.Buffer // on standard error, before its first allocation; to be read after Wait
}

// NewPool takes the environment that all processes inherit.
func NewPool(program *proc.Program, env []string) *Pool { return &Pool{program: program, env: env} }

// Warm starts a supervisor unless one is waiting.
func (p *Pool) Warm() {
	p.mu.Lock()
	cold := len(p.idle) == 0 && !p.closed
	p.mu.Unlock()
	if !cold {
		return
	}
	if m, err := p.spawn(); err == nil { // else an allocation will meet the same error, and report it
		p.put(m)
	}
}

// Close ends the supervisors that have no allocation.
func (p *Pool) Close() {
	p.mu.Lock()
	for _, m := range p.idle {
		p.retire(m)
	}
	p.idle = nil
	p.closed = true
	p.mu.Unlock()
	p.tasks.Wait()
}

// socketPair returns two connected sockets that no child inherits by accident.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "control"), os.NewFile(uintptr(ends[1]), "control"), nil
}

func (p *Pool) spawn() (*member, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()
	control, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	m := &member{control: control.(*net.UnixConn), timer: time.NewTimer(0)}
	m.cmd = &exec.Cmd{
		Path: p.program.Path(), Args: []string{p.program.Name, "supervise"},
		Dir: "/", Env: append([]string{}, p.env...), // nil would hand on all of ours
		Stderr: &m.said, WaitDelay: time.Second, ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := m.cmd.Start(); err != nil {
		control.Close()
		return nil, err
	}
	return m, nil
}

func (p *Pool) take() *member {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	m := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	m.timer.Stop()
	return m
}

func (p *Pool) put(m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		p.retire(m)
		return
	}
	p.idle = append(p.idle, m)
	m.timer = time.AfterFunc(idleFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, m); i >= 0 && len(p.idle) > 1 {
			p.idle = slices.Delete(p.idle, i, i+1)
			p.retire(m)
		}
	})
}

// retire ends a supervisor that has no allocation. The caller holds the lock.
func (p *Pool) retire(m *member) {
	m.timer.Stop()
	p.tasks.Go(m.kill)
}

func (m *member) kill() {
	_ = errors.Join(m.control.Close(), m.cmd.Process.Kill(), m.cmd.Wait()) // it may have gone already
}

// Start gives a supervisor the allocation in dir.
func (p *Pool) Start(dir string) (*Client, error) {
	// The worker creates the socket, so that it can connect without waiting for the supervisor.
	listener, err := proc.Listen(filepath.Join(dir, socketFile))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	stderr, err := os.OpenFile(filepath.Join(dir, stderrFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	// Connecting first means that the supervisor sees a hangup, and exits, however soon this worker dies.
	conn, err := proc.Dial(filepath.Join(dir, socketFile))
	if err != nil {
		return nil, err
	}
	m, err := p.handOver(dir, listener, stderr)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Client{dir: dir, conn: conn, member: m, pool: p}, nil
}

// handOver sends an allocation to a supervisor that waits, or else to a new one.
func (p *Pool) handOver(dir string, listener *net.UnixListener, stderr *os.File) (*member, error) {
	for m := p.take(); m != nil; m = p.take() {
		if m.send(dir, listener, stderr) == nil {
			return m, nil
		}
		m.kill() // it died while it waited
	}
	m, err := p.spawn()
	if err != nil {
		return nil, err
	}
	_ = m.send(dir, listener, stderr) // If it has died, Follow notices that as it does any other death.
	return m, nil
}

func (m *member) send(dir string, listener *net.UnixListener, stderr *os.File) (err error) {
	socket, _ := listener.SyscallConn() // fails only for a nil listener
	_ = socket.Control(func(fd uintptr) {
		_, _, err = m.control.WriteMsgUnix([]byte(dir), syscall.UnixRights(int(fd), int(stderr.Fd())), nil)
	})
	return err
}
