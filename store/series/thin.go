package series

import (
	"cmp"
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

// Thin picks at most limit of the points, which are in step order. It keeps the
// first and the last, and splits the steps into equal buckets, from each of
// which it keeps the least and the greatest value. It keeps every point that is
// not finite or, if those are over a third of the limit, each bucket's first.
func Thin(points []spec.Point, limit int) []spec.Point {
	if len(points) <= limit {
		return points
	}
	keep := make([]bool, len(points))
	keep[len(points)-1], keep[0] = true, limit > 1
	room := max(limit-2, 0)

	nonfinite := countNonfinite(points)
	keepAll, buckets := nonfinite <= room/3, room/3
	if keepAll {
		buckets = (room - nonfinite) / 2
	}
	first, span := points[0].Step, float64(points[len(points)-1].Step-points[0].Step)+1
	bucketOf := func(p spec.Point) int { return min(int(float64(p.Step-first)/span*float64(buckets)), buckets-1) }
	for start := 0; start < len(points) && buckets > 0; {
		size, _ := slices.BinarySearchFunc(points[start:], bucketOf(points[start])+1,
			func(p spec.Point, bucket int) int { return cmp.Compare(bucketOf(p), bucket) })
		end := start + size
		keepExtremes(points[start:end], keep[start:end])
		for i := start; i < end && nonfinite > 0; i++ {
			if !points[i].Value.IsFinite() {
				keep[i] = true
				if !keepAll {
					break
				}
			}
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
		keep[least], keep[greatest] = true, true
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
