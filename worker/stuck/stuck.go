// Package stuck tells, after SIGTERM, the ranks that cannot use their grace from those that may be saving their state.
// A rank is stuck only on evidence. One about which nothing is known keeps its grace.
package stuck

import (
	"slices"
	"time"

	"ringside/formats/pyspy"
	"ringside/wire"
	"ringside/worker/proc"
)

const (
	// shortPatience is for a rank whose peer has failed. It is time enough for a signal handler to begin.
	shortPatience = 250 * time.Millisecond
	// longPatience is for weaker evidence, and for a rank that has been seen to save.
	longPatience = 5 * time.Second
	// leastSightings keeps a busy machine, which is slow to run a handler, from passing for a hang.
	leastSightings = 3
	// savingBytes between two looks are more than a probe and a log write.
	savingBytes = 64 << 10
	// longWait is how long a rank must have waited before SIGTERM, for that alone to count as a hang.
	longWait = 3 * time.Second
)

// Stop is why an attempt was stopped.
type Stop struct {
	// Standstill says that its ranks had stopped moving.
	Standstill bool
	// PeerFailed says that no collective of all its ranks can finish.
	PeerFailed bool
	// OnGPU says that its ranks spin while they wait.
	OnGPU bool
}

// Look is a rank at one moment. The counts include its descendants.
type Look struct {
	// At is the time since SIGTERM.
	At     time.Duration
	Report wire.RankReport
	// Stack is the main thread's, or empty if that is not known.
	Stack        pyspy.Stack
	CPU          time.Duration
	Written      uint64
	WaitsForDisk bool
	// Background has all threads but the main one.
	Background []proc.Thread
}

// Rank follows one rank that has a probe.
type Rank struct {
	stop Stop
	// before is the rank just before SIGTERM, and last the latest look.
	before, last Look
	// sparedUntil is put off whenever the rank shows a sign of a save.
	sparedUntil time.Duration
	// unmoved counts the looks that found it where it was before SIGTERM.
	unmoved int

	// place is its latest known stack. It has been seen there that many times, from the look arrival on.
	place     pyspy.Stack
	sightings int
	arrival   Look
}

// NewRank takes a look from just before SIGTERM. A rank that was reporting is asked for its stack then, and a later look has the answer.
func NewRank(stop Stop, before Look) *Rank {
	r := &Rank{stop: stop, before: before, last: before, sparedUntil: longPatience}
	if stop.PeerFailed {
		r.sparedUntil = shortPatience
	}
	return r
}

// WantsStack reports whether the rank should be asked for its stack. That takes a signal, which can cut a system call short.
// So a rank is left alone while it saves, and so is one that sleeps with the GIL.
func (r *Rank) WantsStack() bool {
	return r.last.Report.Liveness == wire.Reporting && r.sparedUntil-r.last.At < longPatience/2
}

// IsStuck takes the next look.
func (r *Rank) IsStuck(now Look) bool {
	switch {
	case now.Written > r.last.Written+savingBytes:
		r.sparedUntil = now.At + longPatience
	case now.WaitsForDisk || slices.ContainsFunc(now.Background, r.mayBeSaving):
		r.sparedUntil = max(r.sparedUntil, now.At+shortPatience)
	}
	r.last = now
	if len(now.Stack) > 0 {
		r.follow(now)
	}
	if now.At < r.sparedUntil {
		return false
	}
	if r.stop.Standstill && r.frozen() {
		return true
	}
	return len(now.Stack) > 0 && (r.hangsAsBefore() || r.waitsInVain())
}

// mayBeSaving reports whether a background thread has started since SIGTERM, or has computed for a tenth of that time.
func (r *Rank) mayBeSaving(thread proc.Thread) bool {
	i := slices.IndexFunc(r.before.Background, func(t proc.Thread) bool { return t.ID == thread.ID })
	if i < 0 {
		return true
	}
	if r.stop.OnGPU {
		return false // NCCL's threads spin while they wait.
	}
	return thread.CPU-r.before.Background[i].CPU > max(r.last.At/10, proc.Tick)
}

func (r *Rank) follow(now Look) {
	// A stack is written from its innermost frame on, so the first one may have been read without its outer frames.
	known := len(r.before.Stack)
	completesFirst := known < len(now.Stack) && slices.Equal(now.Stack[:known], r.before.Stack)
	if completesFirst && r.before.Report.Liveness == wire.Reporting {
		r.before.Stack = now.Stack
		return
	}
	if slices.Equal(now.Stack, r.before.Stack) {
		r.unmoved++
	}
	if !slices.Equal(now.Stack, r.place) {
		r.place = now.Stack
		r.arrival = now
		r.sightings = 0
	}
	r.sightings++
}

// frozen reports whether Python has not run since before SIGTERM, so that no handler has.
func (r *Rank) frozen() bool {
	return r.before.Report.Liveness != wire.Reporting && r.last.Report.Liveness != wire.Reporting
}

// hangsAsBefore reports whether the rank hung before SIGTERM and is still there. Its handler cannot run, or has returned.
func (r *Rank) hangsAsBefore() bool {
	waited := r.before.Report.Waiting && r.before.Report.StillSeconds >= float32(longWait.Seconds())
	hung := r.stop.Standstill || waited
	return hung && r.unmoved >= leastSightings && slices.Equal(r.place, r.before.Stack)
}

// waitsInVain reports whether the rank stays in a call that waits for other ranks, though one of those has failed.
func (r *Rank) waitsInVain() bool {
	stayed := r.last.At - r.arrival.At
	if !r.stop.PeerFailed || r.last.Report.WorldSize < 2 || r.sightings < leastSightings || stayed < shortPatience {
		return false
	}
	busy := r.last.CPU-r.arrival.CPU > stayed/10
	if !r.stop.OnGPU {
		return r.place.Waits() && !busy // A backward pass has the same stack whether it computes or waits.
	}
	// Any line may wait for the GPU, and so for the collective before it.
	return r.place.Waits() || r.last.Report.Waiting && busy && stayed >= longPatience
}
