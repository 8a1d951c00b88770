package series

import (
	"cmp"
	"math"
	"slices"

	"ringside/spec"
)

// SortByStep orders points by step, and those of one step by arrival.
func SortByStep(points []spec.Point) {
	byStep := func(a, b spec.Point) int { return cmp.Compare(a.Step, b.Step) }
	if !slices.IsSortedFunc(points, byStep) {
		slices.SortStableFunc(points, byStep)
	}
}

// SamePoint compares values by their bits, so that a NaN equals itself.
func SamePoint(a, b spec.Point) bool {
	return a.Step == b.Step && math.Float64bits(float64(a.Value)) == math.Float64bits(float64(b.Value))
}

// LastOfEachStep drops, in place, the values that a later one of the same step has replaced. The points are in step order.
func LastOfEachStep(points []spec.Point) []spec.Point {
	last := points[:0]
	for i, p := range points {
		if i == len(points)-1 || points[i+1].Step != p.Step {
			last = append(last, p)
		}
	}
	return last
}

// Thin picks at most limit of the points, which are in step order. It keeps the
// first and the last, and splits the steps into equal buckets, from each of
// which it keeps the least and the greatest value. It keeps every point that is
// not finite or, if those are over a third of the limit, each bucket's first.
func Thin(points []spec.Point, limit int) []spec.Point {
	if len(points) <= limit {
		return points
	}
	keep := make([]bool, len(points))
	keep[len(points)-1] = true
	keep[0] = limit > 1
	room := max(limit-2, 0)

	nonfinite := countNonfinite(points)
	keepAll := nonfinite <= room/3
	buckets := room / 3
	if keepAll {
		buckets = (room - nonfinite) / 2
	}
	first := points[0].Step
	span := float64(points[len(points)-1].Step-first) + 1
	bucketOf := func(p spec.Point) int { return min(int(float64(p.Step-first)/span*float64(buckets)), buckets-1) }
	for start := 0; start < len(points) && buckets > 0; {
		size, _ := slices.BinarySearchFunc(points[start:], bucketOf(points[start])+1,
			func(p spec.Point, bucket int) int { return cmp.Compare(bucketOf(p), bucket) })
		end := start + size
		keepExtremes(points[start:end], keep[start:end])
		if nonfinite > 0 {
			keepNonfinite(points[start:end], keep[start:end], keepAll)
		}
		start = end
	}
	return kept(points, keep)
}

// keepExtremes marks the least and the greatest finite value.
func keepExtremes(points []spec.Point, keep []bool) {
	least, greatest := -1, -1
	for i, p := range points {
		if !p.Value.IsFinite() {
			continue
		}
		if least < 0 || p.Value < points[least].Value {
			least = i
		}
		if greatest < 0 || p.Value > points[greatest].Value {
			greatest = i
		}
	}
	if least >= 0 {
		keep[least] = true
		keep[greatest] = true
	}
}

// keepNonfinite marks all the values that are not finite, or only the first.
func keepNonfinite(points []spec.Point, keep []bool, all bool) {
	for i, p := range points {
		if p.Value.IsFinite() {
			continue
		}
		keep[i] = true
		if !all {
			return
		}
	}
}

func countNonfinite(points []spec.Point) int {
	count := 0
	for _, p := range points {
		if !p.Value.IsFinite() {
			count++
		}
	}
	return count
}

func kept(points []spec.Point, keep []bool) []spec.Point {
	var picked []spec.Point
	for i, p := range points {
		if keep[i] {
			picked = append(picked, p)
		}
	}
	return picked
}
