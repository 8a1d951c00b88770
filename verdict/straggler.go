package verdict

import (
	"slices"
	"time"
)

// Straggler finds the rank whose own work in a step takes much longer than is typical of the others'.
func Straggler(work []time.Duration) (rank int, typical time.Duration, found bool) {
	const (
		factor      = 1.3
		leastExcess = 5 * time.Millisecond
	)
	if len(work) < 2 {
		return 0, 0, false
	}
	sorted := slices.Sorted(slices.Values(work))
	slowest := sorted[len(work)-1]
	typical = sorted[(len(work)-1)/2]
	found = float64(slowest) > factor*float64(typical) && slowest-typical > leastExcess
	return slices.Index(work, slowest), typical, found
}
