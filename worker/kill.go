package worker

import (
	"context"
	"errors"
	"time"

	"ringside/worker/supervisor"
)

// unassignedGrace bounds the grace of ranks that the server no longer knows, since nobody can force them to end.
const unassignedGrace = 10 * time.Second

// forcedUploadTime is how long files may still be uploaded after a forced cancel.
const forcedUploadTime = 10 * time.Second

var errForced = errors.New("the run was cancelled with --force before it was uploaded")

// force needs the lock. If it is repeated, the first timer stands.
func (s *allocation) force() {
	time.AfterFunc(forcedUploadTime, func() { s.endUploads(errForced) })
	s.kill()
}

// kill needs the lock.
func (s *allocation) kill() {
	s.stop()
	s.killing = true
	s.killed.raise()
}

// enforceKill ends the allocation's processes when they are out of grace, even under an older supervisor that knows no such order.
func (s *allocation) enforceKill(ctx context.Context) {
	var overdue <-chan time.Time
	for unassigned, killed := s.assigned.Done(), s.killed; ; {
		select {
		case <-unassigned:
			unassigned = nil
			time.AfterFunc(unassignedGrace, s.killed.raise)
		case <-killed:
			killed = nil
			s.w.mu.Lock()
			s.kill()
			s.w.mu.Unlock()
			overdue = time.After(time.Second)
		case <-overdue:
			_ = supervisor.KillOrphans(ctx, supervisor.State{}, markerVariable+"="+s.marker()) // it fails only when ctx ends
		case <-ctx.Done():
			return
		}
	}
}
