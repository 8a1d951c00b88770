package spec

import (
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Count formats a number of things, as in "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// NameRanks formats ascending ranks, as in "rank 3" or "ranks 1, 8-15". Past maxSpans, it counts the rest.
func NameRanks(ranks []int, maxSpans int) string {
	if len(ranks) == 1 {
		return "rank " + strconv.Itoa(ranks[0])
	}
	var spans []string
	for len(ranks) > 0 && len(spans) < maxSpans {
		length := 1
		for length < len(ranks) && ranks[length] == ranks[0]+length {
			length++
		}
		span := strconv.Itoa(ranks[0])
		if length > 1 {
			span += "-" + strconv.Itoa(ranks[length-1])
		}
		spans = append(spans, span)
		ranks = ranks[length:]
	}
	text := "ranks " + strings.Join(spans, ", ")
	if len(ranks) > 0 {
		text += " and " + strconv.Itoa(len(ranks)) + " more"
	}
	return text
}

// orList formats choices as "a, b or c".
func orList(choices []string) string { return english.WordSeries(choices, "or") }

// divisors lists, for a message, the smallest numbers that divide n.
func divisors(n int) string { return divisorsBetween(n, 1, n) }

// divisorsBetween is [divisors] for those from least to most. It is empty if there are none.
func divisorsBetween(n, least, most int) string {
	const mostNamed = 6
	var found []string
	for k := least; k <= most && len(found) < mostNamed; k++ {
		if n%k == 0 {
			found = append(found, strconv.Itoa(k))
		}
	}
	return orList(found)
}
