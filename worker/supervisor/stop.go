package supervisor

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/worker/proc"
)

const (
	// leftoverGrace is the time from SIGTERM to SIGKILL for what outlives an allocation's own processes.
	leftoverGrace = 2 * time.Second
	// SIGKILL is repeated, ever more slowly, for processes that were forked meanwhile.
	firstKillPause = 10 * time.Millisecond
	lastKillPause  = 5 * time.Second
)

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

// endLeftovers stops what has outlived the ranks. A trainer may still be saving after its shell has left on the spec's signal.
func (s *supervisor) endLeftovers() {
	switch {
	case s.saving.inProgress():
		s.terminateAfterSaving()
	case s.saving.term != nil && s.open: // The launcher on another node would take its daemon's end for a failure.
	default:
		s.terminate(min(leftoverGrace, s.grace))
	}
}

// terminate sends SIGTERM and sets the time for SIGKILL, once.
func (s *supervisor) terminate(grace time.Duration) {
	if s.kill == nil || s.saving.term != nil {
		s.sendSIGTERM()
	}
	if s.kill == nil {
		s.kill = time.After(grace)
	}
}

func (s *supervisor) sendSIGTERM() {
	s.saving.search = nil
	s.saving.term = nil
	s.markStopping()
	s.signalAll(syscall.SIGTERM, syscall.SIGCONT) // a suspended process has to wake to hear it
	s.hangUpTerminals()
	s.journal.add(Record{Terminated: true})
}

// killStopped kills the descendants that a signal or a debugger has stopped.
func killStopped() {
	self := os.Getpid()
	family, _ := proc.Family(func(p proc.Process) bool { return p.Parent == self }) // signalAll reports the error
	for _, p := range family {
		if p.Stopped {
			p.Signal(syscall.SIGKILL)
		}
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
	spared, splitGroups := containerServers(family, signals)
	for _, p := range family {
		switch {
		case spared[p.PID]:
		case p.Group == self || p.Group <= 1 || splitGroups[p.Group]:
			targets[p.PID] = true
		default:
			targets[-p.Group] = true
		}
	}
	for target := range targets {
		for _, sig := range signals {
			_ = syscall.Kill(target, sig) // it may have ended since
		}
	}
}
