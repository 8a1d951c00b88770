package stuck

import (
	"slices"
	"time"

	"ringside/worker/proc"
)

// copyingBytes, read within longPatience, are more than a loop that polls needs to start its programs.
const copyingBytes = 1 << 20

// Activity is all that /proc shows of a process.
type Activity struct {
	ID             proc.ID
	Command        string
	IgnoresSIGTERM bool
	CPU            time.Duration
	Read, Written  uint64
	WaitsForDisk   bool
}

// Processes follows those of an allocation in which no rank with a probe is left.
type Processes struct {
	// commands has those that ran before SIGTERM.
	commands map[string]bool
	// ignoredSIGTERM says that they had stood still, and that all ignored SIGTERM. So none began a save because of it.
	ignoredSIGTERM bool
	// last is the latest look that found them at work, and since is its time.
	last  []Activity
	since time.Duration
}

// NewProcesses takes a look at them all, from just before SIGTERM.
func NewProcesses(stop Stop, before []Activity) *Processes {
	p := &Processes{commands: map[string]bool{}, ignoredSIGTERM: stop.Standstill, last: before}
	for _, process := range before {
		p.commands[process.Command] = true
		p.ignoredSIGTERM = p.ignoredSIGTERM && process.IgnoresSIGTERM
	}
	return p
}

// AreStuck takes the next look, at some time since SIGTERM. They are stuck once nothing has looked like a save for a while.
func (p *Processes) AreStuck(at time.Duration, now []Activity) bool {
	if p.maySave(now) {
		p.last = now
		p.since = at
	}
	return at-p.since >= longPatience
}

func (p *Processes) maySave(now []Activity) bool {
	if slices.ContainsFunc(now, func(a Activity) bool { return a.WaitsForDisk }) {
		return true
	}
	if p.ignoredSIGTERM {
		// A parent's counts take in those of a child that has ended, so the sums fall only when an orphan ends.
		read, written := totalIO(now)
		readBefore, writtenBefore := totalIO(p.last)
		return abs(written-writtenBefore) > savingBytes || abs(read-readBefore) > copyingBytes
	}
	// A new command is a handler's, or a wrapper's next step. It may well do nothing but wait, as ssh does.
	return !slices.Equal(now, p.last) || slices.ContainsFunc(now, func(a Activity) bool { return !p.commands[a.Command] })
}

func totalIO(processes []Activity) (read, written int64) {
	for _, process := range processes {
		read += int64(process.Read)
		written += int64(process.Written)
	}
	return read, written
}

func abs(n int64) int64 { return max(n, -n) }
