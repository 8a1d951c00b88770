package diagnose

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/prometheus/procfs"

	"ringside/verdict/diagnosis"
)

// crowding measures how long this rank has waited in the run queue for a core. The host
// transport is CPU-bound, so a busy node would otherwise look like a slow network.
type crowding struct {
	thread *procfs.Proc // nil without /proc, and then no wait is ever seen
}

// watchCrowding keeps the calling goroutine on its thread until close.
func watchCrowding() crowding {
	runtime.LockOSThread()
	thread, err := currentThread()
	if err != nil {
		return crowding{}
	}
	return crowding{thread: &thread}
}

func (crowding) close() { runtime.UnlockOSThread() }

// seconds is the wait so far.
func (c crowding) seconds() float64 {
	if c.thread == nil {
		return 0
	}
	stats, err := c.thread.Schedstat()
	if err != nil {
		return 0 // the kernel keeps no scheduler statistics
	}
	return float64(stats.WaitingNanoseconds) / 1e9
}

// uncrowdedSeconds estimates an operation's time without run-queue waits. A wait may overlap the
// peer's wait or the network's own time, so it uses the operations that waited least.
func uncrowdedSeconds(done []timing) float64 {
	const calmest = 5
	waited := func(t timing) float64 { return t[waitedForCore] + t[waitedForCore+1] }
	slices.SortFunc(done, func(a, b timing) int { return cmp.Compare(waited(a), waited(b)) })
	var seconds []float64
	for _, t := range done[:min(len(done), calmest)] {
		seconds = append(seconds, max(t[lastOperation]-waited(t), 1e-9))
	}
	return slices.Sorted(slices.Values(seconds))[len(seconds)/2]
}

// onSharedCores measures ranks that compete for cores. A pair that briefly gets two cores to itself is several times
// faster, which a healthy pair may never repeat. So the figure is the mean, and the fastest operation can only clear a pair.
func onSharedCores(gigabytes float64, done []timing, retest bool) (m diagnosis.Measurement) {
	var seconds float64
	for _, t := range done {
		seconds += t[lastOperation]
		m.Uncrowded = max(m.Uncrowded, gigabytes/t[lastOperation])
	}
	m.BusBW = gigabytes * float64(len(done)) / seconds
	if retest { // only a retest is long enough for a reliable estimate
		m.Uncrowded = max(m.Uncrowded, gigabytes/uncrowdedSeconds(done))
	}
	return m
}
