package supervisor

import (
	"syscall"
	"time"

	"ringside/wire"
	"ringside/wire/terminal"
	"ringside/worker/interactive"
)

// shell is the first process of a run with a shell. It counts as a running rank from
// before its first client comes until its last has had its exit, so that no output is lost at either end.
type shell struct {
	waiting *Process   // until a client comes
	child   *child     // from then on
	exit    *wire.Exit // from its end until that is recorded
}

func (s *supervisor) startOrAwaitClient(p Process) {
	if !p.Shell {
		s.start(p, nil)
		return
	}
	s.sessions.shell.waiting = &p
	s.ranks++
	s.journal.add(Record{Process: &Status{ID: p.ID, Slots: p.Slots}})
}

func (s *supervisor) attachShell(client *interactive.Client) {
	shell := &s.sessions.shell
	switch {
	case shell.child != nil:
		session := shell.child.session
		s.sessions.tasks.Go(func() { session.Join(client) })
	case shell.waiting != nil:
		s.startShell(client)
	default:
		s.sessions.dismiss(client, terminal.Exit{Code: terminal.ExitUnknown, Reason: "the run has no shell on this node"})
	}
}

func (s *supervisor) startShell(client *interactive.Client) {
	shell := &s.sessions.shell
	session, err := interactive.Open(client, shell.waiting.Account, true)
	if err != nil {
		s.sessions.dismiss(client, terminal.Exit{Code: terminal.ExitUnknown, Reason: err.Error()})
		return
	}
	s.ranks--
	shell.child = s.start(*shell.waiting, session)
	shell.waiting = nil
	if exit := shell.child.status.Exit; exit != nil {
		session.Exited(notStarted(exit))
	}
	s.sessions.run(shell.child)
}

// settleShell records the shell's end once its session is over, or the allocation is being stopped.
func (s *supervisor) settleShell() {
	shell := &s.sessions.shell
	stopping := s.kill != nil
	var ended Status
	switch {
	case shell.waiting != nil && stopping:
		ended = Status{ID: shell.waiting.ID, Slots: shell.waiting.Slots}
		ended.Exit = &wire.Exit{Code: 128 + int(syscall.SIGHUP), Signal: "SIGHUP", At: time.Now(), Stopped: true}
	case shell.exit != nil && (stopping || !s.sessions.open[shell.child]):
		ended = shell.child.status
		ended.Exit = shell.exit
	default:
		return
	}
	shell.waiting = nil
	shell.exit = nil
	s.ranks--
	s.journal.add(Record{Process: &ended})
}
