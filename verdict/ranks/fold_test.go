package ranks

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"ringside/spec"
	"ringside/wire"
)

func TestEqualStacksFoldAcrossNodesWithTheSmallestGroupFirst(t *testing.T) {
	at := func(folder string, line int) []spec.StackFrame {
		return []spec.StackFrame{{File: folder + "/train.py", Line: line, Function: "main"}}
	}
	snapshot := Join([]Node{
		{Name: "b", Summary: wire.NodeSummary{
			Stacks: [][]spec.StackFrame{at("/b", 7), at("/b", 9)},
			Ranks:  []wire.RankReport{{WorldRank: 2, Stack: 2}, {WorldRank: 3, Stack: 1}, {WorldRank: 4, Stack: 3}},
		}},
		{Name: "a", Summary: wire.NodeSummary{
			Stacks: [][]spec.StackFrame{at("/a", 7)},
			Ranks:  []wire.RankReport{{WorldRank: 0, Stack: 1}, {WorldRank: 1, Stack: 1}},
		}},
	})
	want := spec.Stacks{
		Stacks:  []spec.StackGroup{{WorldRanks: []int{2}, Frames: at("/b", 9)}, {WorldRanks: []int{0, 1, 3}, Frames: at("/a", 7)}},
		Missing: []int{4, 5},
	}
	if diff := cmp.Diff(want, Fold(snapshot, 6)); diff != "" {
		t.Error(diff)
	}
}
