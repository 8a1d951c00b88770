package verdict

import (
	"fmt"
	"slices"
	"strconv"

	"ringside/spec"
	"ringside/wire"
)

// OddStack finds the training process that a stall is due to, among the stacks of them all. That is the
// only one outside a collective, or the only one that differs from two or more equal ones. A process
// that waits in a collective, or may be waiting for its GPU, is never named. The evidence is empty if none stands out.
func OddStack(stacks []wire.Stack) (odd int, evidence string) {
	alike := map[string]int{}
	waiting := 0
	for _, stack := range stacks {
		alike[stack.Digest]++
		if stack.Waiting {
			waiting++
		}
	}
	others := len(stacks) - 1
	if others > 0 && waiting == others {
		odd = slices.IndexFunc(stacks, func(s wire.Stack) bool { return !s.Waiting })
		if stacks[odd].MayWait {
			return 0, ""
		}
		return odd, fmt.Sprintf("%s, and %s in a collective", standsAt(stacks[odd]), spec.Count(others, "other rank"))
	}
	odd = slices.IndexFunc(stacks, func(s wire.Stack) bool { return alike[s.Digest] == 1 })
	if others < 2 || len(alike) != 2 || odd < 0 || stacks[odd].Waiting || stacks[odd].MayWait {
		return 0, ""
	}
	return odd, fmt.Sprintf("%s, and the other %d in %s", standsAt(stacks[odd]), others, stacks[(odd+1)%len(stacks)].Where)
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
