package attempt

import (
	"context"
	"errors"
	"time"

	"ringside/wire"
	"ringside/worker/supervisor"
)

// unassignedGrace bounds the grace of ranks that the server no longer knows, since nobody can force them to end.
const unassignedGrace = 10 * time.Second

// forcedUploadTime is how long files may still be uploaded after a forced cancel.
const forcedUploadTime = 10 * time.Second

var errForced = errors.New("the run was cancelled with --force before it was uploaded")

// stopAsAsked begins the kind of stop that want asks for. The caller holds the lock.
func (a *Allocation) stopAsAsked(want *wire.Allocation) {
	running := a.state.Header != nil && !a.stopping && !a.vacated
	switch {
	case want.Forced:
		time.AfterFunc(forcedUploadTime, func() { a.endUploads(errForced) }) // if this is repeated, the first timer wins
		a.kill()
	case want.Kill:
		a.kill()
	case running && a.stopDelayed: // The goroutine that delays the stop makes it.
	case running && (want.Stalled || want.PeerFailed && !want.Signal):
		a.stopDelayed = true
		a.node.Tasks.Go(func() { a.stopFailed(a.assigned, want) })
	case running && want.Linger && a.hasProbes():
		a.stopDelayed = true
		a.node.Tasks.Go(a.linger)
	default:
		a.stop()
	}
}

// stop has the processes signalled, and killed after their grace period. The caller holds the lock.
func (a *Allocation) stop() {
	a.stopping = true
	a.unwant()
	a.changed.Raise()
}

// kill ends the grace period. The caller holds the lock.
func (a *Allocation) kill() {
	a.stop()
	a.killing = true
	a.killed.Raise()
}

// enforceKill kills the processes itself if they are still there a second after their grace period.
// An adopted supervisor may be too old to know the order to kill.
func (a *Allocation) enforceKill(ctx context.Context) {
	var overdue <-chan time.Time
	unassigned := a.assigned.Done()
	killed := a.killed
	for {
		select {
		case <-unassigned:
			unassigned = nil
			time.AfterFunc(unassignedGrace, a.killed.Raise)
		case <-killed:
			killed = nil
			a.mu.Lock()
			a.kill()
			a.mu.Unlock()
			overdue = time.After(time.Second)
		case <-overdue:
			_ = supervisor.KillOrphans(ctx, supervisor.State{}, a.markerEntry()) // it fails only when ctx ends
		case <-ctx.Done():
			return
		}
	}
}
