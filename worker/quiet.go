package worker

import (
	"time"
)

// watchSilence reports the allocation as quiet once its ranks have written nothing for timeout. It
// counts ticks, not time: a worker that was paused has yet to read what they wrote meanwhile.
func (s *allocation) watchSilence(timeout time.Duration) {
	pace := min(max(timeout/10, 10*time.Millisecond), time.Second)
	for ticks := time.Tick(pace); ; {
		select {
		case <-ticks:
		case <-s.assigned.Done():
			return
		}
		s.w.mu.Lock()
		s.silence += pace
		if !s.quiet && s.silence >= timeout {
			s.quiet = true
			s.w.changed.raise()
		}
		s.w.mu.Unlock()
	}
}

// heard takes a sign of life from a process. An exec session's does not count. It needs the lock.
func (s *allocation) heard(process int) {
	if s.want != nil && process >= s.want.Spec.Processes() {
		return
	}
	s.silence = 0
	if s.quiet {
		s.quiet = false
		s.w.changed.raise()
	}
}
