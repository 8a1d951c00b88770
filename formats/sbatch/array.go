package sbatch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// Array is the value of --array.
type Array struct {
	Indexes     []int // ascending, and none twice
	MaxParallel int   // 0 for no limit
}

var errBadArray = errors.New("is not a list of indexes; use forms such as 0-15, 0-15:4, 1,3,7 or 0-99%10")

// ParseArray reads indexes, ranges and ranges with a step, and a limit after %.
func ParseArray(text string) (Array, error) {
	var array Array
	list, limit, hasLimit := strings.Cut(text, "%")
	if hasLimit {
		most, ok := parseNumber(limit)
		if !ok {
			return Array{}, errBadArray
		}
		array.MaxParallel = min(most, spec.MaxGroupRuns)
	}
	indexes := map[int]bool{}
	listed := 0
	for entry := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		first, last, step, err := parseIndexes(entry)
		if err != nil {
			return Array{}, err
		}
		listed += (last-first)/step + 1
		if listed > spec.MaxGroupRuns {
			return Array{}, fmt.Errorf("has over %d tasks, the limit of a group; split it", spec.MaxGroupRuns)
		}
		for index := first; index <= last; index += step {
			indexes[index] = true
		}
	}
	array.Indexes = slices.Sorted(maps.Keys(indexes))
	return array, nil
}

// parseIndexes reads 7, 0-15 or 0-15:4.
func parseIndexes(entry string) (first, last, step int, err error) {
	span, stride, hasStep := strings.Cut(entry, ":")
	low, high, isRange := strings.Cut(span, "-")
	if !isRange {
		high = low
	}
	if !hasStep {
		stride = "1"
	}
	var numbers [3]int
	for i, text := range []string{low, high, stride} {
		n, err := strconv.ParseUint(text, 10, 30)
		if err != nil {
			return 0, 0, 0, errBadArray
		}
		numbers[i] = int(n)
	}
	if numbers[0] > numbers[1] || numbers[2] == 0 {
		return 0, 0, 0, errBadArray
	}
	return numbers[0], numbers[1], numbers[2], nil
}

// Step is the distance between the indexes, or 1 if it varies.
func (a Array) Step() int {
	if len(a.Indexes) < 2 {
		return 1
	}
	step := a.Indexes[1] - a.Indexes[0]
	for i, index := range a.Indexes {
		if index != a.Indexes[0]+i*step {
			return 1
		}
	}
	return step
}
