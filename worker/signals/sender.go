// Package signals sends a spec's signal to those of an allocation's processes that
// train and handle it, once each, wherever they are beneath launchers and shells.
package signals

import (
	"slices"
	"syscall"
	"time"

	"ringside/worker/proc"
)

const (
	// forwardTime is how long a shell's trap has to pass the signal on.
	forwardTime = time.Second
	// suspendTime is how long a process has to come to a stop.
	suspendTime = 500 * time.Millisecond
	pollEvery   = 5 * time.Millisecond
)

// Sender sends one signal, and remembers who has had it.
type Sender struct {
	signal syscall.Signal
	// hasLauncher says that the command starts the ranks itself.
	hasLauncher bool

	recipients []proc.ID
	// first has the processes that existed at the first call.
	first map[proc.ID]bool
	// settled has the processes that have been sent the signal, or passed over for good.
	settled map[proc.ID]bool
	// served has the ranks of the recipients.
	served map[string]bool
}

// NewSender returns a Sender that has sent nothing. hasLauncher says that the command starts the ranks itself.
func NewSender(signal syscall.Signal, hasLauncher bool) *Sender {
	return &Sender{signal: signal, hasLauncher: hasLauncher, settled: map[proc.ID]bool{}, served: map[string]bool{}}
}

// Sent reports whether any process has been sent the signal.
func (s *Sender) Sent() bool { return len(s.recipients) > 0 }

// AnyRecipientAlive reports whether a process that was sent the signal may still be saving.
func (s *Sender) AnyRecipientAlive() bool {
	return slices.ContainsFunc(s.recipients, func(id proc.ID) bool {
		_, alive := id.Now()
		return alive
	})
}

// Send signals the recipients in a family, in which parents come first. A later call
// reaches only those that were still starting, and so had no handler yet.
func (s *Sender) Send(family []proc.Process) {
	if s.first == nil {
		s.first = map[proc.ID]bool{}
		for _, p := range family {
			s.first[p.ID] = true
		}
	}
	var due []*member
	members := inspect(family, s.signal)
	for _, m := range recipients(members, s.hasLauncher) {
		startedAfterSignal := s.served[m.rank] && !s.first[m.id]
		if !s.settled[m.id] && !startedAfterSignal {
			due = append(due, m)
		}
	}
	for _, m := range members {
		if m.handles {
			s.settled[m.id] = true
		}
	}
	for _, m := range due {
		s.served[m.rank] = true
		s.recipients = append(s.recipients, m.id)
	}
	s.deliver(due)
}

// deliver signals each recipient once, although a shell's trap may pass the signal on to those beneath it.
// They are suspended meanwhile, because the kernel merges a signal with one that is still pending.
func (s *Sender) deliver(due []*member) {
	suspended := map[*member]bool{}
	for _, m := range beneathTraps(due) {
		if !m.stopped {
			m.id.Signal(syscall.SIGSTOP)
			suspended[m] = true
		}
	}
	await(suspendTime, beneathTraps(due), func(m *member) bool {
		now, alive := m.id.Now()
		return !alive || now.Stopped
	})
	for len(due) > 0 {
		later := beneathTraps(due)
		for _, m := range due {
			if slices.Contains(later, m) {
				continue
			}
			m.id.Signal(s.signal)
			if suspended[m] {
				m.id.Signal(syscall.SIGCONT)
			}
		}
		await(forwardTime, later, func(m *member) bool { return m.id.HasPending(s.signal) })
		due = later
	}
}

// beneathTraps lists the recipients that descend from a shell among them.
func beneathTraps(recipients []*member) []*member {
	var beneath []*member
	for _, m := range recipients {
		for above := m.parent; above != nil; above = above.parent {
			if above.isShell() && slices.Contains(recipients, above) {
				beneath = append(beneath, m)
				break
			}
		}
	}
	return beneath
}

// await returns once all the members are ready, or after the limit.
func await(limit time.Duration, members []*member, ready func(*member) bool) {
	deadline := time.Now().Add(limit)
	for _, m := range members {
		for !ready(m) && time.Now().Before(deadline) {
			time.Sleep(pollEvery)
		}
	}
}
