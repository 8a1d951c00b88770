// Package wake lets any goroutine tell another that it has work, without blocking.
package wake

// Signal wakes one goroutine. Wake-ups that it has not yet received count as one.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
