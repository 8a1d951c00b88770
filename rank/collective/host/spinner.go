package host

import "time"

const (
	minSpin = time.Microsecond
	maxSpin = 256 * time.Microsecond
	// triesPerClockRead keeps reading the clock, which is slower than a try, off the fast path.
	triesPerClockRead = 16
	// Once two ranks both sleep, each wakes too late for the other's short spin, even with
	// spare cores. A full-length spin once in every probeEvery sleeps breaks that cycle.
	probeEvery = 64
)

// spinner decides how long to spin before sleeping. Spinning is many times faster when
// the peer has a core of its own, and only starves the peer when it doesn't. So a
// successful spin lengthens the next one, and a failed spin shortens it.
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
	case s.tries%triesPerClockRead != 0:
		return true
	case s.tries == triesPerClockRead:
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

// progressed ends the current wait, if there is one, because data moved.
func (s *spinner) progressed() {
	if s.tries >= triesPerClockRead { // a shorter wait says nothing about the budget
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
