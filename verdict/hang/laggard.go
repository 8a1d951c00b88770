package hang

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ringside/verdict/ranks"
	"ringside/wire"
)

// Laggard finds the built-in rank that a hang is due to, from each rank's last collective. A zero
// entry is a rank that said nothing. The evidence is empty if no rank stands out.
func Laggard(stands map[int]wire.Standstill) (worldRank int, evidence string) {
	var snapshot ranks.Snapshot
	for _, worldRank := range slices.Sorted(maps.Keys(stands)) {
		snapshot.Ranks = append(snapshot.Ranks, builtInRank(worldRank, stands[worldRank], len(stands)))
	}
	g := newGraph(snapshot)
	waiters := g.filter((*rank).waits)
	if len(waiters) == 0 {
		return 0, ""
	}
	laggard := g.furthestBehind(g.follow(waiters))
	if laggard == nil {
		return 0, ""
	}
	alike := partition(waiters, func(r *rank) wire.Standstill { return stands[r.WorldRank] })[0]
	common := stands[alike[0].WorldRank]
	others := fmt.Sprintf("%d of %d ranks wait in collective %d (%s)", len(alike), len(stands), common.Calls, common.Last)
	worldRank = laggard.WorldRank
	switch s := stands[worldRank]; {
	case s.Last == "":
		return worldRank, fmt.Sprintf("rank %d is frozen, while %s", worldRank, others)
	case !s.Inside:
		return worldRank, fmt.Sprintf("rank %d stopped after collective %d (%s), while %s", worldRank, s.Calls, s.Last, others)
	default:
		return worldRank, fmt.Sprintf("rank %d is in collective %d (%s), while %s", worldRank, s.Calls, s.Last, others)
	}
}

// builtInRank counts all of a rank's calls as those of one group.
func builtInRank(worldRank int, stand wire.Standstill, size int) ranks.Rank {
	position := wire.GroupPosition{Size: size, Issued: stand.Calls}
	if stand.Inside {
		position.Calls = []wire.Call{{Number: stand.Calls, Name: stand.Last}}
	}
	return ranks.Rank{RankReport: wire.RankReport{WorldRank: worldRank, Groups: []wire.GroupPosition{position}}}
}

// furthestBehind picks among built-in ranks, which all run one program that never pauses.
// So where several do not come, the one that has made the fewest calls is at fault, if it is alone in that.
func (g *graph) furthestBehind(t *trail) *rank {
	calls := func(r *rank) int64 { return r.Groups[0].Issued }
	if len(t.roots) == 0 {
		odd := oddOne(g.ranks, (*rank).describeCall)
		if odd == nil || calls(odd) > g.groups[0].members[0].Issued {
			return nil
		}
		return odd
	}
	slices.SortStableFunc(t.roots, func(a, b *rank) int { return cmp.Compare(calls(a), calls(b)) })
	if len(t.roots) > 1 && calls(t.roots[0]) == calls(t.roots[1]) {
		return nil
	}
	return t.roots[0]
}
