package host

import "time"

const (
	minSpin = time.Microsecond
	maxSpin = 256 * time.Microsecond
	// triesPerLook keeps the clock, which is slower than a try, off the fast path.
	triesPerLook = 16
	// Two ranks that both sleep are each too late for the other's short spin, even
	// with cores to spare. A full spin once in probeEvery sleeps breaks that habit.
	probeEvery = 64
)

// spinner decides how long to try again before sleeping. Spinning is many times
// quicker when the peer has a core, and only keeps it from one when it has not.
// So a spin that pays lengthens the next, and one that doesn't shortens it.
type spinner struct {
	budget time.Duration
	sleeps int

	tries int // in the current wait
	since time.Time
}

// again reports, after a try that moved nothing, whether to make another.
func (s *spinner) again() bool {
	s.tries++
	switch {
	case s.tries%triesPerLook != 0:
		return true
	case s.tries == triesPerLook:
		s.since = time.Now()
		return true
	case time.Since(s.since) < s.allowed():
		return true
	}
	s.tries = 0
	s.budget = max(s.budget/4, minSpin)
	s.sleeps++
	return false
}

// rewarded ends the current wait, if there is one, because something moved.
func (s *spinner) rewarded() {
	if s.tries >= triesPerLook { // a shorter wait owes nothing to the budget
		s.budget = min(2*s.allowed(), maxSpin)
	}
	s.tries = 0
}

func (s *spinner) allowed() time.Duration {
	if s.sleeps%probeEvery == 0 {
		return maxSpin
	}
	return s.budget
}
