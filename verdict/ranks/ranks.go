// Package ranks joins the nodes' summaries into one view of an attempt's world ranks, which the live verdicts judge.
package ranks

import (
	"cmp"
	"slices"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// Rank is a world rank as its node last saw it.
type Rank struct {
	wire.RankReport
	Node string
	// Age is the time since the server received the report.
	Age time.Duration
	// Frames is its stack, innermost first, if the summary has it.
	Frames []spec.StackFrame
}

// Snapshot is the world ranks of one attempt. Some may be missing.
type Snapshot struct {
	// Ranks is in order of world rank.
	Ranks []Rank
	// Final says that the attempt's processes have ended, so no report will follow.
	Final bool
}

// Node is one node's latest summary.
type Node struct {
	Name    string
	Age     time.Duration
	Summary wire.NodeSummary
}

// Join makes a snapshot of an attempt that is still running.
func Join(nodes []Node) Snapshot {
	count := 0
	for _, node := range nodes {
		count += len(node.Summary.Ranks)
	}
	all := make([]Rank, 0, count)
	for _, node := range nodes {
		for _, report := range node.Summary.Ranks {
			rank := Rank{RankReport: report, Node: node.Name, Age: node.Age}
			if report.Stack > 0 && report.Stack <= len(node.Summary.Stacks) {
				rank.Frames = node.Summary.Stacks[report.Stack-1]
			}
			all = append(all, rank)
		}
	}
	slices.SortStableFunc(all, func(a, b Rank) int { return cmp.Compare(a.WorldRank, b.WorldRank) })
	return Snapshot{Ranks: all}
}

// Blame makes a cause name this rank, its process and its node.
func (r *Rank) Blame(cause *spec.Cause) {
	cause.WorldRank = new(r.WorldRank)
	cause.Rank = r.Process
	cause.Node = r.Node
}
