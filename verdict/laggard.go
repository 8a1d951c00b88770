package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ringside/wire"
)

// Laggard finds the rank that a hang is due to, from each rank's last collective. A zero
// entry is a rank that said nothing. The evidence is empty if no rank stands out.
func Laggard(stands map[int]wire.Standstill) (rank int, evidence string) {
	counts := map[wire.Standstill]int{}
	var common wire.Standstill
	ranks := slices.Sorted(maps.Keys(stands))
	for _, rank := range ranks {
		if s := stands[rank]; s.Inside {
			counts[s]++
			if counts[s] > counts[common] {
				common = s
			}
		}
	}
	if len(counts) == 0 {
		return 0, ""
	}
	// The others wait for the rank that is furthest behind. Among equals, that is one outside any call, or in a different call.
	rank = slices.MinFunc(ranks, func(a, b int) int {
		return cmp.Or(cmp.Compare(stands[a].Calls, stands[b].Calls), cmp.Compare(counts[stands[a]], counts[stands[b]]))
	})
	others := fmt.Sprintf("%d of %d ranks wait in collective %d (%s)", counts[common], len(ranks), common.Calls, common.Last)
	switch s := stands[rank]; {
	case s.Last == "":
		return rank, fmt.Sprintf("rank %d is frozen, while %s", rank, others)
	case !s.Inside:
		return rank, fmt.Sprintf("rank %d stopped after collective %d (%s), while %s", rank, s.Calls, s.Last, others)
	case counts[s] < counts[common]:
		return rank, fmt.Sprintf("rank %d is in collective %d (%s), while %s", rank, s.Calls, s.Last, others)
	}
	return 0, ""
}
