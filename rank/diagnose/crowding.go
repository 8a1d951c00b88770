package diagnose

import (
	"bytes"
	"cmp"
	"os"
	"runtime"
	"slices"
	"strconv"

	"ringside/verdict/diagnosis"
)

// crowding measures how long this rank has waited in the run queue for a core. The host
// transport is CPU-bound, so a busy node would otherwise look like a slow network.
type crowding struct{ stats *os.File }

// watchCrowding keeps the calling goroutine on its thread until close.
func watchCrowding() crowding {
	runtime.LockOSThread()
	stats, _ := os.Open("/proc/thread-self/schedstat") // without it, no wait is ever seen
	return crowding{stats}
}

func (c crowding) close() {
	_ = c.stats.Close()
	runtime.UnlockOSThread()
}

// seconds is the wait so far.
func (c crowding) seconds() float64 {
	var text [96]byte
	n, _ := c.stats.ReadAt(text[:], 0)
	fields := bytes.Fields(text[:n]) // nanoseconds on a core, nanoseconds waiting for one, time slices
	if len(fields) < 2 {
		return 0
	}
	waited, _ := strconv.ParseFloat(string(fields[1]), 64)
	return waited / 1e9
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
