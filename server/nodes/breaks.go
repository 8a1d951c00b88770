package nodes

import (
	"slices"
	"time"

	"ringside/spec"
)

const (
	// defaultInterval is the one at which workers sample, unless they are told otherwise.
	defaultInterval = 15 * time.Second
	// neighbours is how many intervals, on each side of one, show what is usual there.
	neighbours = 5
	// jitter allows for a sample that is stored late.
	jitter = time.Second
)

// Breaks gives the times of the points of a telemetry series before which samples are missing.
// Each worker has its own interval, and old samples are thinned, so an interval is judged against those around it.
func Breaks(points []spec.Point, now time.Time) []int64 {
	if len(points) < 2 {
		return nil
	}
	intervals := make([]time.Duration, len(points)-1)
	for i := range intervals {
		intervals[i] = time.Duration(points[i+1].Step-points[i].Step) * time.Millisecond
	}
	thinnedUntil := now.Add(-recentSampleLife).UnixMilli()
	var breaks []int64
	for i, interval := range intervals {
		usual := usualAround(intervals, i)
		longest := 3*usual + jitter
		if points[i].Step < thinnedUntil {
			longest = max(usual, sparseSampleGap) * 7 / 4 // One missing sample doubles it.
		}
		if interval > longest {
			breaks = append(breaks, points[i+1].Step)
		}
	}
	return breaks
}

// usualAround is the median of the intervals near the one at i.
func usualAround(intervals []time.Duration, i int) time.Duration {
	near := slices.Concat(intervals[max(i-neighbours, 0):i], intervals[i+1:min(i+1+neighbours, len(intervals))])
	if len(near) == 0 {
		return defaultInterval
	}
	slices.Sort(near)
	return near[len(near)/2]
}
