package supervisor

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ringside/spec"
	"ringside/worker/proc"
	"ringside/worker/signals"
)

// Ranks that are still starting have no handler yet, so the search for recipients is repeated, ever more slowly.
const (
	firstSearchPause = 50 * time.Millisecond
	lastSearchPause  = 2 * time.Second
)

// Signal asks for the spec's signal. The supervisor sends it once, and again only after an order that has none.
type Signal struct {
	Number syscall.Signal `json:"number"`
	// Before is how long the ranks need from the signal to SIGTERM.
	Before time.Duration `json:"before"`
	// HasLauncher says that the command starts the ranks itself.
	HasLauncher bool `json:"has_launcher,omitempty"`
	// HasPeers says that ranks on other nodes may need this node's while they save.
	HasPeers bool `json:"has_peers,omitempty"`
	// ScriptOnly says that it is for a batch script alone, and for none of its descendants.
	ScriptOnly bool `json:"script_only,omitempty"`
}

// saving is the time from the spec's signal to SIGTERM.
type saving struct {
	Signal
	sender *signals.Sender // nil until the signal is ordered
	// withdrawn says that the time limit was extended after the signal, so another may be ordered.
	withdrawn bool
	since     time.Time
	pause     time.Duration
	search    <-chan time.Time
	// term is set while SIGTERM is put off.
	term <-chan time.Time
}

// sent reports whether any process has been sent the signal.
func (v *saving) sent() bool { return v.sender != nil && v.sender.Sent() }

// inProgress reports whether a process that was sent the signal is still alive.
func (v *saving) inProgress() bool { return v.sender != nil && v.sender.AnyRecipientAlive() }

// beginSaving sends the spec's signal, unless it has done so before or the processes are being stopped already.
func (s *supervisor) beginSaving(signal Signal) {
	if s.saving.sender != nil && !s.saving.withdrawn || s.kill != nil {
		return
	}
	s.reap() // what has already ended did so by itself
	s.saving = saving{Signal: signal, sender: signals.NewSender(signal.Number, signal.HasLauncher), since: time.Now()}
	s.signalRecipients()
}

// withdraw is for an order that does not ask for the signal.
func (v *saving) withdraw() {
	v.withdrawn = true
	v.search = nil
}

// signalRecipients sends the spec's signal to those that are due it now, and sets the time for the next search.
func (s *supervisor) signalRecipients() {
	self := os.Getpid()
	family, err := proc.Family(func(p proc.Process) bool {
		listed := s.running[p.PID]
		return p.Parent == self && (listed == nil || !listed.noSignal)
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "list processes:", err)
	}
	if s.saving.ScriptOnly {
		family = slices.DeleteFunc(family, func(p proc.Process) bool { return s.running[p.PID] == nil || s.running[p.PID].execSession })
	}
	s.saving.sender.Send(family)
	s.saving.pause = min(max(2*s.saving.pause, firstSearchPause), lastSearchPause)
	s.saving.search = time.After(s.saving.pause)
}

// terminateAfterSaving starts the grace, and puts off SIGTERM until the ranks have had their
// time since the signal. The last quarter of the grace is left for SIGTERM in any case.
func (s *supervisor) terminateAfterSaving() {
	if s.kill != nil {
		return
	}
	wait := min(s.saving.Before-time.Since(s.saving.since), s.grace/4*3)
	if wait <= 0 || !s.saving.sent() && !s.saving.HasPeers {
		s.terminate(s.grace)
		return
	}
	s.kill = time.After(s.grace)
	s.saving.term = time.After(wait)
}

// warnIfUnhandled says that the spec's signal was ordered and went to nobody.
func (s *supervisor) warnIfUnhandled() {
	if s.saving.sender == nil || s.saving.sent() || len(s.seen) == 0 || s.saving.ScriptOnly && !s.hasScript {
		return
	}
	s.journal.add(Record{Warning: &spec.Cause{
		Code:     spec.CauseSignalUnhandled,
		Evidence: "no rank on this node had a handler for " + unix.SignalName(s.saving.Number) + ", so it was not sent there",
		Advice:   "Handle the signal in the script, as with Python's signal.signal or a shell's trap, or remove signal from the spec.",
	}})
}
