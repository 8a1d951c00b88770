package verdict

import (
	"slices"

	"ringside/spec"
)

// Attribute settles the world rank and the node of a cause or a warning, by how its run starts ranks.
// Every cause and warning of a run passes through it.
func Attribute(cause *spec.Cause, s *spec.Spec) {
	if cause.Probe { // A rank has said who it is, and its worker where.
		return
	}
	if !s.HasLauncher() {
		cause.WorldRank = cause.Rank
		return
	}
	// A leader's output holds that of every node, and its launcher may have put any rank anywhere.
	fromOutput := cause.Rank != nil && (cause.Line > 0 || cause.WorldRank != nil)
	if s.Launch == spec.LaunchLeader && s.Nodes > 1 && fromOutput && *cause.Rank == 0 { // The others are tasks, with logs of their own.
		cause.Node = ""
	}
}

// Revise takes a second report of a warning into the first, and reports whether that changed.
//
// Under a launcher, the first report names whoever happened to print first. A NaN at an earlier step takes its place,
// and one at a later step is only the spread of it. Any other report leaves named only what both agree on.
// What the probe found stands.
func Revise(first *spec.Cause, second spec.Cause, s *spec.Spec) (changed bool) {
	anyRankMayShowIt := first.Nonfinite() || first.Code == spec.CauseSocketFallback
	if first.Probe || !s.HasLauncher() || !anyRankMayShowIt || first.Code != second.Code {
		return false
	}
	switch {
	case orZero(second.Step) > orZero(first.Step):
		return false
	case orZero(second.Step) < orZero(first.Step):
		*first = second
	case first.Rank != nil && !sameRank(first.Rank, second.Rank):
		NameNobody(first)
	case first.WorldRank != nil && !sameRank(first.WorldRank, second.WorldRank):
		first.WorldRank = nil
	default:
		return false
	}
	return true
}

// ClearEchoes takes the name out of a warning of a NaN loss, if the probe has traced that attempt's NaN to another rank.
// After a reduction every rank has the NaN, and the warning names whichever printed it first.
func ClearEchoes(warnings []spec.Cause) {
	i := slices.IndexFunc(warnings, func(w spec.Cause) bool { return w.Code == spec.CauseNonfiniteGradient && w.Probe && w.WorldRank != nil })
	if i < 0 {
		return
	}
	origin := warnings[i]
	for i := range warnings {
		loss := &warnings[i]
		if loss.Code == spec.CauseNonfiniteLoss && loss.Attempt == origin.Attempt && !sameRank(loss.WorldRank, origin.WorldRank) {
			NameNobody(loss)
		}
	}
}

func sameRank(a, b *int) bool { return a != nil && b != nil && *a == *b }

// NameNobody takes the rank and the node out of a cause. It also drops the line, which means nothing without the process whose log has it.
func NameNobody(cause *spec.Cause) {
	cause.Rank = nil
	cause.WorldRank = nil
	cause.Node = ""
	cause.Line = 0
}
