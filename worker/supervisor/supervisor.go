package supervisor

import (
	"errors"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/verdict"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/tensorboard"
)

// supervisor belongs to the goroutine in run, which alone starts, signals and reaps.
type supervisor struct {
	dir     string
	self    *proc.Program
	journal *journal
	grace   time.Duration

	seen      map[int]bool   // by process id
	running   map[int]*child // by pid
	pumps     []*pump
	tails     []*tail
	events    *tensorboard.Follower // nil unless TensorBoard's files are read
	secrets   map[string]string
	ranks     int // running, and not exec sessions
	open      bool
	tasks     *tasks
	hasScript bool // a batch job's

	signalled bool             // by something on the node
	stopped   bool             // it was told to stop
	kill      <-chan time.Time // set once the grace has begun
	killPause time.Duration
	saving    saving
	limiter   limiter
	sessions  sessions
}

func newSupervisor(dir string, self *proc.Program) *supervisor {
	return &supervisor{
		dir:     dir,
		self:    self,
		journal: newJournal(),
		seen:    map[int]bool{},
		running: map[int]*child{},
		secrets: map[string]string{},
		tasks:   newTasks(),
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
	if first.Limits != nil {
		s.limiter.start(*first.Limits)
		defer s.limiter.close()
	}
	s.sessions.listen(s.dir)
	s.run(first, orders)
	s.sessions.close()
	s.warnIfUnhandled()
	s.tasks.release()
	for _, p := range s.pumps {
		p.close()
	}
	s.tasks.finish()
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
		s.settleShell()
		noMoreWillStart := s.kill != nil || len(s.seen) > 0 && !s.open
		if s.ranks == 0 && noMoreWillStart {
			if childless {
				return
			}
			s.endLeftovers()
		}
		select {
		case <-exits:
		case order := <-orders:
			s.obey(order)
		case request := <-s.sessions.requests:
			s.serveSession(request)
		case c := <-s.sessions.ended:
			s.sessionEnded(c)
		case action := <-s.tasks.actions:
			action()
		case <-s.tasks.sweep:
			s.sweepTasks()
		case received := <-interrupts:
			s.interrupted(received.(syscall.Signal))
		case found := <-s.limiter.over:
			s.endOverrun(&found)
		case <-s.saving.search:
			s.signalRecipients()
		case <-s.saving.term:
			s.sendSIGTERM()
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
	if order.Signal != nil {
		s.beginSaving(*order.Signal)
	} else if !order.Stop {
		s.saving.withdraw()
	}
	switch {
	case order.Stop && order.Signal != nil:
		s.stopped = true
		s.terminateAfterSaving()
	case order.Stop && order.KillStopped && !s.stopped:
		s.reap()
		killStopped()
		s.stopped = true
		s.terminate(s.grace)
	case order.Stop:
		s.stop()
	}
	s.open = order.Open
	maps.Copy(s.secrets, order.Secrets)
	for _, p := range order.Processes {
		if s.seen[p.ID] || s.kill != nil {
			continue
		}
		s.seen[p.ID] = true
		if p.Task != nil {
			s.startTask(p)
		} else {
			s.startOrAwaitClient(p)
		}
	}
	for pid, c := range s.running {
		if c.execSession && slices.Contains(order.End, c.status.ID) {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // it is not reaped, so the group is still its own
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
	s.endOverrun(s.limiter.killedByKernel())
	exit := &wire.Exit{Code: status.ExitStatus(), At: time.Now(), Stopped: s.stopped || c.ended, Signalled: s.saving.sent()}
	if status.Signaled() {
		exit.Code = 128 + int(status.Signal())
		exit.Signal = unix.SignalName(status.Signal())
	}
	if c.session != nil {
		s.exitedInSession(c, exit)
		return
	}
	for _, p := range c.pumps {
		p.flush()
	}
	for _, flush := range c.flushes {
		flush()
	}
	exit.LogBytes = c.log.settle()
	if !c.execSession {
		s.ranks--
	}
	if exit.Code != 0 {
		exit.Cause = explainKill(exit, c.log.lastLines(), s.oomKillsSince(c))
	}
	if c.kind == KindCUDARank && exit.Cause == nil {
		exit.Cause = verdict.ExplainCUDAExit(exit.Code, c.log.lastLines())
	}
	ended := c.status
	ended.Exit = exit
	s.reportExit(c, ended)
	s.journal.add(Record{Process: &ended})
}
