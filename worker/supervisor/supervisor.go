package supervisor

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/tensorboard"
)

const (
	// leftoverGrace is the time from SIGTERM to SIGKILL for what outlives an allocation's own processes.
	leftoverGrace = 2 * time.Second
	// SIGKILL is repeated, ever more slowly, for processes that were forked meanwhile.
	firstKillPause = 10 * time.Millisecond
	lastKillPause  = 5 * time.Second
)

// Main is the supervisor's process, and returns its exit code. Only a worker starts it.
func Main() int {
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "ringside supervise:", err)
		return 1
	}
	return 0
}

// serve supervises one allocation after another, until its worker has gone.
func serve() error {
	inherited := os.NewFile(controlFD, "control")
	conn, err := net.FileConn(inherited)
	control, isUnix := conn.(*net.UnixConn)
	if err != nil || !isUnix {
		return errors.New("only a worker can start a supervisor")
	}
	inherited.Close()
	self, err := proc.OpenProgram("")
	if err != nil {
		return err
	}
	if err := proc.BecomeSubreaper(); err != nil {
		return err
	}
	name := make([]byte, unix.PathMax)
	rights := make([]byte, 64)
	for {
		size, rightsSize, _, _, _ := control.ReadMsgUnix(name, rights)
		if size <= 0 {
			return nil
		}
		listener, err := accept(rights[:rightsSize])
		if err != nil {
			return err
		}
		s := newSupervisor(string(name[:size]), self)
		if err := s.supervise(listener); err != nil {
			return err
		}
		// Don't reuse a supervisor that has held secrets, was signalled, or started nothing.
		if len(s.secrets) > 0 || s.signalled || len(s.seen) == 0 {
			return nil
		}
		_, _ = control.Write([]byte{1}) // if the worker has gone, the next read says so
	}
}

// accept receives an allocation's two descriptors: its socket, and the file that becomes our standard error.
func accept(rights []byte) (net.Listener, error) {
	missing := errors.New("the allocation came without its descriptors")
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(missing, err)
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		return nil, errors.Join(missing, err)
	}
	socket := os.NewFile(uintptr(fds[0]), socketFile)
	defer socket.Close()
	_ = errors.Join(unix.Dup2(fds[1], syscall.Stderr), unix.Close(fds[1])) // it can do without
	return net.FileListener(socket)
}

// supervisor belongs to the goroutine in run, which alone starts, signals and reaps.
type supervisor struct {
	dir     string
	self    *proc.Program
	journal *journal
	grace   time.Duration

	seen    map[int]bool   // by process id
	running map[int]*child // by pid
	pumps   []*pump
	tails   []*tail
	events  *tensorboard.Follower // nil unless TensorBoard's files are read
	secrets map[string]string
	ranks   int // running, and not exec sessions
	open    bool

	signalled bool             // by something on the node
	stopped   bool             // it was told to stop
	kill      <-chan time.Time // set once SIGTERM has gone out
	killPause time.Duration
}

func newSupervisor(dir string, self *proc.Program) *supervisor {
	return &supervisor{
		dir:     dir,
		self:    self,
		journal: newJournal(),
		seen:    map[int]bool{},
		running: map[int]*child{},
		secrets: map[string]string{},
	}
}

func (s *supervisor) supervise(listener net.Listener) error {
	defer s.journal.close(listener)
	orders := make(chan Order)
	go s.journal.serve(listener, orders)
	first, ordered := <-orders
	if !ordered {
		return nil
	}
	if err := s.journal.open(s.dir); err != nil {
		return err
	}
	s.grace = first.Grace
	s.run(first, orders)
	for _, p := range s.pumps {
		p.close()
	}
	if s.events != nil {
		s.events.Finish()
	}
	for _, t := range s.tails {
		t.close()
	}
	s.journal.finish()
	return nil
}

// run returns when no descendant is left and none will start.
func (s *supervisor) run(first Order, orders <-chan Order) {
	exits := make(chan os.Signal, 1)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	// Handling these also keeps ranks from inheriting them as ignored, as under nohup.
	signal.Notify(interrupts, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer signal.Stop(exits)
	defer signal.Stop(interrupts)
	s.obey(first)
	for {
		childless := s.reap()
		noMoreWillStart := s.kill != nil || len(s.seen) > 0 && !s.open
		if s.ranks == 0 && noMoreWillStart {
			if childless {
				return
			}
			s.terminate(min(leftoverGrace, s.grace))
		}
		select {
		case <-exits:
		case order := <-orders:
			s.obey(order)
		case received := <-interrupts:
			s.interrupted(received.(syscall.Signal))
		case <-s.kill:
			s.signalAll(syscall.SIGKILL)
			s.killPause = min(max(2*s.killPause, firstKillPause), lastKillPause)
			s.kill = time.After(s.killPause)
		}
	}
}

func (s *supervisor) obey(order Order) {
	if order.Cause != nil {
		s.journal.add(Record{Cause: order.Cause})
	}
	if order.Kill && s.killPause == 0 {
		s.kill = time.After(0) // skip SIGTERM, on which a script might begin to overwrite its checkpoint
	}
	if order.Stop {
		s.stop()
	}
	s.open = order.Open
	maps.Copy(s.secrets, order.Secrets)
	for _, p := range order.Processes {
		if !s.seen[p.ID] && s.kill == nil {
			s.seen[p.ID] = true
			s.start(p)
		}
	}
	for pid, c := range s.running {
		if c.execSession && slices.Contains(order.End, c.status.ID) {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // it is not reaped, so the group is still its own
		}
	}
}

func (s *supervisor) interrupted(received syscall.Signal) {
	s.signalled = true
	if s.kill == nil {
		s.journal.add(Record{Cause: &spec.Cause{
			Code:     spec.CauseExit,
			Evidence: "something on the node sent " + unix.SignalName(received) + " to the run's supervisor, which stopped its ranks",
			Advice:   "Check whether the node was shutting down. Under systemd, give the worker's unit KillMode=process.",
		}})
	}
	s.stop()
}

func (s *supervisor) stop() {
	s.reap() // what has already ended did so by itself
	s.stopped = true
	// The whole grace holds even if the listed processes go at once: a shell dies
	// of SIGTERM while the trainer that it started is saving its state.
	s.terminate(s.grace)
}

// terminate sends SIGTERM and sets the time for SIGKILL, once.
func (s *supervisor) terminate(grace time.Duration) {
	if s.kill == nil {
		s.signalAll(syscall.SIGTERM, syscall.SIGCONT) // a suspended process has to wake to hear it
		s.kill = time.After(grace)
	}
}

// signalAll signals every descendant. It goes by process group, which also
// reaches a child that is being forked. No group holds a foreign process,
// because a group never spans sessions.
func (s *supervisor) signalAll(signals ...syscall.Signal) {
	self := os.Getpid()
	family, err := proc.Family(func(p proc.Process) bool { return p.Parent == self })
	if err != nil {
		fmt.Fprintln(os.Stderr, "list processes:", err)
	}
	targets := map[int]bool{}
	for pid := range s.running {
		if group, err := syscall.Getpgid(pid); err == nil {
			family = append(family, proc.Process{ID: proc.ID{PID: pid}, Group: group}) // even if /proc hides it
		}
	}
	for _, p := range family {
		if p.Group == self || p.Group <= 1 {
			targets[p.PID] = true
		} else {
			targets[-p.Group] = true
		}
	}
	for target := range targets {
		for _, sig := range signals {
			_ = syscall.Kill(target, sig) // it may have ended since
		}
	}
}

// reap records the children that have ended, and reports whether none is left.
// A subreaper with no child has no descendant.
func (s *supervisor) reap() (childless bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return errors.Is(err, syscall.ECHILD)
		}
		if c, listed := s.running[pid]; listed {
			delete(s.running, pid)
			s.exited(c, status)
		}
	}
}

func (s *supervisor) exited(c *child, status syscall.WaitStatus) {
	exit := &wire.Exit{Code: status.ExitStatus(), At: time.Now(), Stopped: s.stopped}
	if status.Signaled() {
		exit.Code = 128 + int(status.Signal())
		exit.Signal = unix.SignalName(status.Signal())
	}
	for _, p := range c.pumps {
		p.flush()
	}
	exit.LogBytes = c.log.settle()
	if !c.execSession {
		s.ranks--
	}
	if exit.Code != 0 {
		exit.Cause = explainKill(exit, c.log.lastLines(), oomKills()-c.oomKills)
	}
	if c.kind == KindCUDARank && exit.Cause == nil {
		exit.Cause = verdict.ExplainCUDAExit(exit.Code, c.log.lastLines())
	}
	ended := c.status
	ended.Exit = exit
	s.journal.add(Record{Process: &ended})
}
