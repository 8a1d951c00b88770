package verdict

import "ringside/spec"

// Attribute settles the world rank and the node of a cause or a warning, by how its run starts ranks.
// Every cause and warning of a run passes through it, and a second pass changes nothing.
func Attribute(cause *spec.Cause, s *spec.Spec) {
	if !s.HasLauncher() {
		cause.WorldRank = cause.Rank
		return
	}
	// A leader's output holds that of every node, and its launcher may have put any rank anywhere.
	fromOutput := cause.Rank != nil && (cause.Line > 0 || cause.WorldRank != nil)
	if s.Launch == spec.LaunchLeader && s.Nodes > 1 && fromOutput {
		cause.Node = ""
	}
}

// Revise takes a second report of a warning into the first, and reports whether that changed.
//
// Under a launcher, the first report names whoever happened to print first. A NaN at an earlier step takes its place,
// and one at a later step is only the spread of it. Any other report leaves named only what both agree on.
func Revise(first *spec.Cause, second spec.Cause, s *spec.Spec) (changed bool) {
	anyRankMayShowIt := first.Nonfinite() || first.Code == spec.CauseSocketFallback
	if !s.HasLauncher() || !anyRankMayShowIt || first.Code != second.Code {
		return false
	}
	switch {
	case orZero(second.Step) > orZero(first.Step):
		return false
	case orZero(second.Step) < orZero(first.Step):
		*first = second
	case first.Rank != nil && !sameRank(first.Rank, second.Rank):
		nameNobody(first)
	case first.WorldRank != nil && !sameRank(first.WorldRank, second.WorldRank):
		first.WorldRank = nil
	default:
		return false
	}
	return true
}

func sameRank(a, b *int) bool { return a != nil && b != nil && *a == *b }

// nameNobody also drops the line, which means nothing without the process whose log has it.
func nameNobody(cause *spec.Cause) {
	cause.Rank = nil
	cause.WorldRank = nil
	cause.Node = ""
	cause.Line = 0
}
