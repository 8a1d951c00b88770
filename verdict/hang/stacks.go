package hang

import (
	"fmt"
	"strconv"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// OddStack finds the training process that a stall is due to, among the stacks of them all. That is the
// only one outside a collective, or the only one that differs from two or more equal ones. A process
// that waits in a collective, or may be waiting for its GPU, is never named. The evidence is empty if none stands out.
func OddStack(stacks []wire.Stack) (odd int, evidence string) {
	snapshot := ranks.Snapshot{Final: true}
	for i, stack := range stacks {
		snapshot.Ranks = append(snapshot.Ranks, ranks.Rank{
			RankReport: wire.RankReport{WorldRank: i, Sampled: true, Waiting: stack.Waiting, MayWait: stack.MayWait},
			Frames:     []spec.StackFrame{{Function: stack.Digest}},
		})
	}
	g := newGraph(snapshot)
	culprit := g.follow(g.filter((*rank).waits)).culprit()
	if culprit == nil {
		return 0, ""
	}
	odd = culprit.WorldRank
	others := len(stacks) - 1
	other := stacks[(odd+1)%len(stacks)]
	if other.Waiting {
		return odd, fmt.Sprintf("%s, and %s in a collective", standsAt(stacks[odd]), spec.Count(others, "other rank"))
	}
	return odd, fmt.Sprintf("%s, and the other %d in %s", standsAt(stacks[odd]), others, other.Where)
}

// WorldRankOf is the world rank of a stack's process, or nil if its variables state none.
func WorldRankOf(stack wire.Stack) *int {
	worldRank, err := strconv.Atoi(stack.WorldRank)
	if err != nil || worldRank < 0 {
		return nil
	}
	return &worldRank
}

func standsAt(stack wire.Stack) string {
	if stack.WorldRank == "" {
		return "one training process is in " + stack.Where
	}
	return fmt.Sprintf("world rank %s is in %s", stack.WorldRank, stack.Where)
}
