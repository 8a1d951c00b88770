package attempt

import (
	"slices"
	"time"

	"ringside/wire"
)

// watchSilence reports the allocation as quiet once its ranks have written nothing for timeout. It
// counts ticks, not time: a worker that was paused has yet to read what they wrote meanwhile.
func (a *Allocation) watchSilence(timeout time.Duration) {
	pace := min(max(timeout/10, 10*time.Millisecond), time.Second)
	ticks := time.Tick(pace)
	for {
		select {
		case <-ticks:
		case <-a.assigned.Done():
			return
		}
		a.mu.Lock()
		a.silence += pace
		if !a.quiet && a.silence >= timeout {
			a.quiet = true
			a.owner.StatusChanged()
		}
		a.mu.Unlock()
	}
}

// heard resets the silence, unless the process is an exec session other than a task. The caller holds the lock.
func (a *Allocation) heard(process int) {
	isTask := func(p wire.Process) bool { return p.ID == process && p.Task != nil }
	if a.want != nil && process >= a.want.Spec.Processes() && !slices.ContainsFunc(a.want.Processes, isTask) {
		return
	}
	a.silence = 0
	if a.quiet {
		a.quiet = false
		a.owner.StatusChanged()
	}
}
