package spec

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrTooManyNames is the error of a list that is longer than its limit.
var ErrTooManyNames = errors.New("has too many names")

var (
	errBadRange = errors.New("has a range that cannot be read; write it as in node-[1-3,7]")
	errBadName  = errors.New("is not a node's name; use " + NodeNameRule)
)

// HostsIn lists the names in one of Slurm's lists, such as node-[1-3,7].
func HostsIn(list string) ([]string, error) {
	names, err := ExpandHostlist(list, maxExcluded)
	return names, explainLimit(err)
}

// explainLimit words the error of a spec's list that is too long.
func explainLimit(err error) error {
	if errors.Is(err, ErrTooManyNames) {
		return fmt.Errorf("takes the list past %d names; choose nodes with selector", maxExcluded)
	}
	return err
}

// ExpandHostlist reads Slurm's notation, such as "node-[1-3,7],gpu[08-10]", into at most limit names.
func ExpandHostlist(list string, limit int) ([]string, error) {
	var names []string
	for _, pattern := range splitOutsideBrackets(list) {
		expanded, err := expandRanges(strings.TrimSpace(pattern), limit-len(names))
		if err != nil {
			return nil, err
		}
		names = append(names, expanded...)
	}
	return names, nil
}

func splitOutsideBrackets(list string) []string {
	var parts []string
	start := 0
	inside := false
	for i, r := range list {
		switch {
		case r == '[':
			inside = true
		case r == ']':
			inside = false
		case r == ',' && !inside:
			parts = append(parts, list[start:i])
			start = i + 1
		}
	}
	return append(parts, list[start:])
}

// expandRanges writes out the brackets of one pattern, from left to right.
func expandRanges(pattern string, limit int) ([]string, error) {
	if limit < 1 {
		return nil, ErrTooManyNames
	}
	prefix, rest, hasRange := strings.Cut(pattern, "[")
	if !hasRange {
		if !ValidNodeName(pattern) {
			return nil, errBadName
		}
		return []string{pattern}, nil
	}
	// These bound the depth of the recursion, and the text that each level copies.
	const maxRanges, maxSuffixBytes = 4, 1024
	ranges, suffix, closed := strings.Cut(rest, "]")
	if !closed || strings.Count(pattern, "[") > maxRanges || len(suffix) > maxSuffixBytes {
		return nil, errBadRange
	}
	var names []string
	for span := range strings.SplitSeq(ranges, ",") {
		first, last, width, err := parseSpan(span)
		if err != nil {
			return nil, err
		}
		for number := first; number <= last; number++ {
			expanded, err := expandRanges(fmt.Sprintf("%s%0*d%s", prefix, width, number, suffix), limit-len(names))
			if err != nil {
				return nil, err
			}
			names = append(names, expanded...)
		}
	}
	return names, nil
}

// parseSpan reads "7" or "08-10". Every number of the span is padded to the width of the first.
func parseSpan(span string) (first, last uint64, width int, err error) {
	low, high, isRange := strings.Cut(span, "-")
	if !isRange {
		high = low
	}
	first, lowErr := strconv.ParseUint(low, 10, 32)
	last, highErr := strconv.ParseUint(high, 10, 32)
	if lowErr != nil || highErr != nil || first > last {
		return 0, 0, 0, errBadRange
	}
	return first, last, len(low), nil
}
