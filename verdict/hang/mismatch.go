package hang

import (
	"fmt"
	"maps"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

const adviceMismatch = "Every member of a group must make the same collectives in the same order, with the same sizes. " +
	"Look for a branch or a size that depends on the rank or on its data."

// entry is one member's call in a collective.
type entry struct {
	rank *rank
	call *wire.Call
	// finished says that the member is known to have gone on.
	finished bool
}

// findMismatch looks for a collective in which the members of a group made different calls.
func (g *graph) findMismatch() *spec.Cause {
	if g.duplicated {
		return nil // The members may be of separate jobs.
	}
	var first *spec.Cause
	for _, each := range g.groups {
		found := each.findMismatch()
		switch {
		case found == nil:
		case first == nil:
			first = found
		case first.WorldRank == nil && found.WorldRank != nil:
			first = found // A tie in one group may be a majority in another.
		case found.WorldRank != nil && *found.WorldRank != *first.WorldRank:
			return &spec.Cause{Code: spec.CauseCollectiveMismatch, Evidence: first.Evidence + "; in another group, " + found.Evidence, Advice: adviceMismatch}
		}
	}
	return first
}

// findMismatch describes the group's earliest, since the later ones follow from it. One that all members finished did no harm.
func (g *group) findMismatch() *spec.Cause {
	collectives := g.collectives()
	for _, number := range slices.Sorted(maps.Keys(collectives)) {
		if !slices.ContainsFunc(collectives[number], func(e entry) bool { return !e.finished }) {
			continue
		}
		if sides := disagreement(collectives[number]); len(sides) > 1 {
			return g.mismatch(sides)
		}
	}
	return nil
}

// collectives has the calls that the members report, by their number, with at most one for each member.
func (g *group) collectives() map[int64][]entry {
	byNumber := map[int64][]entry{}
	add := func(r *rank, call *wire.Call, finished bool) {
		entries := byNumber[call.Number]
		repeated := len(entries) > 0 && entries[len(entries)-1].rank == r
		if call.Number > 0 && !repeated {
			byNumber[call.Number] = append(entries, entry{r, call, finished})
		}
	}
	for _, m := range g.members {
		for i := range m.Calls {
			add(m.rank, &m.Calls[i], false)
		}
		for i := range m.Last {
			aborted := m.rank.Liveness == wire.Gone && m.rank.Ending == "" && m.Last[i].Number > m.Completed
			add(m.rank, &m.Last[i], !aborted)
		}
	}
	return byNumber
}

// disagreement splits a collective's calls by name and shape. It leaves out a call whose shape could not be read.
func disagreement(entries []entry) [][]entry {
	hasShape := map[string]bool{}
	for _, e := range entries {
		if e.call.Shape != "" {
			hasShape[e.call.Name] = true
		}
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.call.Shape == "" && hasShape[e.call.Name] })
	return partition(entries, func(e entry) [2]string { return [2]string{e.call.Name, e.call.Shape} })
}

// mismatch names the odd member if it is alone against two or more that agree, and those are half of the group or more.
func (g *group) mismatch(sides [][]entry) *spec.Cause {
	common := sides[0]
	odd := sides[1]
	cause := &spec.Cause{Code: spec.CauseCollectiveMismatch, Advice: adviceMismatch}
	cause.Evidence = fmt.Sprintf("in collective %s, %s, but %s", thousands(odd[0].call.Number), called(odd), called(common))
	if len(sides) > 2 {
		cause.Evidence += fmt.Sprintf(", and there are %d different calls in all", len(sides))
		return cause
	}
	if len(odd) == 1 && len(common) > 1 && 2*len(common) >= g.size {
		odd[0].rank.Blame(cause)
	}
	return cause
}

// called is such as "rank 2 called all_reduce on 3 float32 at train.py:88 in main".
func called(side []entry) string {
	first := side[0]
	what := "called " + clip(first.call.Name)
	if first.call.Shape != "" {
		what += " on " + clip(first.call.Shape)
	}
	if len(side) > 1 {
		return spec.Count(len(side), "rank") + " " + what
	}
	// Only a rank that is in the call has a stack that shows it.
	if first.rank.call == first.call && !first.rank.StackIsOld {
		what += first.rank.place()
	}
	return fmt.Sprintf("rank %d %s", first.rank.WorldRank, what)
}
