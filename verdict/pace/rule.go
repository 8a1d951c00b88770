package pace

import (
	"slices"
	"time"
)

// A slow rank's work is this many times a typical rank's. The more steps show it, the less it takes.
const (
	ratioAtAGlance = 1.3
	ratioShort     = 1.2
	ratioSustained = 1.15
)

// leastExcess is the least extra work, in seconds a step, that is worth a warning.
const leastExcess = 0.005

// spread is a rank's work in a step, in seconds: the median, and bounds that all but a few steps keep.
type spread struct{ low, median, high float64 }

// exceeds is the rule for all ranks, built-in or probed: slower by a ratio, by a margin, and in nearly every step.
func (s spread) exceeds(typical spread, ratio float64) bool {
	return s.median > ratio*typical.median && s.median-typical.median > leastExcess && s.low > typical.high
}

// Straggler finds the rank whose own work in a step takes much longer than is typical of the others'.
// It is for callers that have one time for each rank, and no spread.
func Straggler(work []time.Duration) (rank int, typical time.Duration, found bool) {
	if len(work) < 2 {
		return 0, 0, false
	}
	exactly := func(d time.Duration) spread { return spread{d.Seconds(), d.Seconds(), d.Seconds()} }
	slowest := slices.Max(work)
	typical = slices.Sorted(slices.Values(work))[(len(work)-1)/2]
	return slices.Index(work, slowest), typical, exactly(slowest).exceeds(exactly(typical), ratioAtAGlance)
}

// typicalOf is the lower median, so that of two ranks it is the faster.
func typicalOf[T any](all []T, value func(T) float64) float64 {
	values := make([]float64, len(all))
	for i, one := range all {
		values[i] = value(one)
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}
