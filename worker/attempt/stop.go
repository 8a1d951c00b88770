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
	case !want.Stalled || !running:
		a.stop()
	case !a.explainingStall:
		a.explainingStall = true
		a.node.Tasks.Go(func() { a.explainStall(a.assigned) })
	}
}

// stop has the processes signalled, and killed after their grace period. The caller holds the lock.
func (a *Allocation) stop() {
	a.stopping = true
	a.unwant()
	a.changed.Raise()
}

// kill needs the lock.
func (a *Allocation) kill() {
	a.stop()
	a.killing = true
	a.killed.Raise()
}

// enforceKill ends the allocation's processes when they are out of grace, even under an older supervisor that knows no such order.
func (a *Allocation) enforceKill(ctx context.Context) {
	var overdue <-chan time.Time
	for unassigned, killed := a.assigned.Done(), a.killed; ; {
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
			_ = supervisor.KillOrphans(ctx, supervisor.State{}, markerVariable+"="+a.marker()) // it fails only when ctx ends
		case <-ctx.Done():
			return
		}
	}
}
