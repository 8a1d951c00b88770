//go:build cuda

package cuda

import (
	"time"

	"golang.org/x/sys/unix"
)

// Pace spaces the polls of one wait. Benchmarks time such waits, so a pause
// stays far under 1% of the time waited, and a long wait still frees its core.
type Pace struct{ start time.Time }

// NewPace starts a wait.
func NewPace() Pace { return Pace{time.Now()} }

// Waited is the time since the wait started.
func (p Pace) Waited() time.Duration { return time.Since(p.start) }

// Pause waits between two polls. It uses nanosleep, because Go's sleep can be a millisecond late.
func (p Pace) Pause() {
	const shortestSleep = 100 * time.Microsecond // twice the kernel's timer slack
	pause := min(p.Waited()/512, time.Millisecond)
	if pause < shortestSleep {
		_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return
	}
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil) // an early end only polls sooner
}
