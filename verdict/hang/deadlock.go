package hang

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ringside/spec"
	"ringside/wire"
)

// longestStart is how long ranks may take to connect to each other, which is slow in a large job.
const longestStart = time.Minute

const adviceNetwork = "No rank is missing, so suspect the network, or a GPU that hangs. Check the nodes' health, and run `ringside diagnose` on them."

// deadlock explains a trail on which every rank waits.
func (g *graph) deadlock(t *trail) *spec.Cause {
	if t.passedAll {
		return g.allWaitBlindly()
	}
	if r := g.leftBehind(); r != nil {
		return g.heldUpBy(r)
	}
	if r := g.stray(t); r != nil {
		return g.strayed(r)
	}
	if full := g.fullCollective(t); len(full) > 0 {
		return g.networkIsSuspect(full)
	}
	if len(t.awaited) == 0 || g.final && slices.ContainsFunc(t.queue, func(r *rank) bool { return r.waited() < leastFinalWait }) {
		return nil // The reports are of different moments.
	}
	return &spec.Cause{
		Code:     spec.CauseHang,
		Evidence: g.describeWaits(nil) + "; they wait for each other, and nothing singles out a rank",
		Advice:   "Compare the ranks' stacks with `ringside stacks`. Look for calls that they make in different orders, or for a send that the network lost.",
	}
}

// collective identifies the collective that a rank waits in. It is zero for a rank that waits in none.
type collective struct {
	group  *group
	number int64
}

func (r *rank) collective() collective {
	if r.call == nil || r.call.Number == 0 {
		return collective{}
	}
	return collective{r.group, r.call.Number}
}

// leftBehind is the one rank that is still in a collective that all others have finished, while they wait for it in a later one.
func (g *graph) leftBehind() *rank {
	odd := oddOne(g.ranks, (*rank).collective)
	if odd == nil || odd.collective().group == nil || odd.Liveness == wire.Gone && !g.final {
		return nil
	}
	other := g.ranks[0]
	if other == odd {
		other = g.ranks[1]
	}
	last := odd.group.members[0]
	if other.group != odd.group || other.call.Number <= last.Issued || last.rank != odd {
		return nil
	}
	return odd
}

// stray is the one rank that is alone in a collective of three or more, while the others wait for it elsewhere.
func (g *graph) stray(t *trail) *rank {
	strays := g.filter(func(r *rank) bool { return t.awaited[r] && r.isAlone() && r.group.size > 2 })
	if len(strays) != 1 {
		return nil
	}
	stray := strays[0]
	if !slices.ContainsFunc(t.queue, func(r *rank) bool { return g.expects(r, stray) }) {
		return nil
	}
	return stray
}

// isAlone reports whether it waits in a collective that no other member has issued.
func (r *rank) isAlone() bool {
	if r.collective().group == nil || len(r.group.members) < 2 {
		return false
	}
	members := r.group.members
	return members[len(members)-1].rank == r && members[len(members)-2].Issued < r.call.Number
}

// expects reports whether a waiter lacks a rank in a call that is evidently due, and is not the waiter's own mistake.
func (g *graph) expects(waiter, absent *rank) bool {
	if waiter == absent || waiter.call == nil {
		return false
	}
	if peer := waiter.call.Peer; peer != nil {
		return *peer == absent.WorldRank
	}
	lacks := slices.ContainsFunc(absent.Groups, func(p wire.GroupPosition) bool {
		return g.byName[p.Group] == waiter.group && p.Issued < waiter.call.Number
	})
	return lacks && (!waiter.isAlone() || g.parallelGroupMade(waiter, absent))
}

// parallelGroupMade reports whether other ranks, in a group of the same size, have come as far as the waiter's call.
func (g *graph) parallelGroupMade(waiter, absent *rank) bool {
	return slices.ContainsFunc(g.groups, func(other *group) bool {
		if other.size != waiter.group.size || other.members[len(other.members)-1].Issued < waiter.call.Number {
			return false
		}
		return !slices.ContainsFunc(other.members, func(m member) bool { return m.rank == waiter || m.rank == absent })
	})
}

func (g *graph) strayed(r *rank) *spec.Cause {
	cause := &spec.Cause{
		Code:     spec.CauseCollectiveMismatch,
		Evidence: fmt.Sprintf("rank %d is alone in %s%s, while %s", r.WorldRank, r.describeCall(), r.place(), g.describeWaits(r)),
		Advice:   adviceMismatch,
	}
	r.Blame(cause)
	return cause
}

// fullCollective returns the members of a group on the trail, if every one of them waits in the same collective.
func (g *graph) fullCollective(t *trail) []*rank {
	for _, each := range g.groups {
		if len(each.members) < each.size || len(each.members[0].Calls) == 0 {
			continue
		}
		number := each.members[0].Calls[0].Number
		var inside []*rank
		for _, m := range each.members {
			if number > 0 && !m.rank.stale && len(m.Calls) > 0 && m.Calls[0].Number == number {
				inside = append(inside, m.rank)
			}
		}
		if len(inside) == len(each.members) && slices.ContainsFunc(inside, func(r *rank) bool { return t.queued[r] && r.group == each }) {
			return inside
		}
	}
	return nil
}

func (g *graph) networkIsSuspect(inside []*rank) *spec.Cause {
	who := fmt.Sprintf("all %d ranks", len(inside))
	if len(inside) < len(g.ranks) {
		who += fmt.Sprintf(" of a group (%s)", listRanks(inside))
	}
	return &spec.Cause{
		Code:     spec.CauseHang,
		PointsAt: spec.OriginNetwork,
		Evidence: fmt.Sprintf("%s have waited in %s for %s; the network is suspect", who, inside[0].describeCall(), wholeSeconds(longestWait(inside))),
		Advice:   adviceNetwork,
	}
}

// allWaitBlindly has only stacks to go by. They must be equal, and not in a backward pass, which may just be long.
func (g *graph) allWaitBlindly() *spec.Cause {
	if len(g.ranks) < 2 || slices.ContainsFunc(g.ranks, func(r *rank) bool { return len(r.Frames) == 0 }) {
		return nil
	}
	starting := !g.final && !g.ranks[0].Sampled && g.ranks[0].Step == 0
	if starting && longestWait(g.ranks) < longestStart {
		return nil
	}
	innermost := partition(g.ranks, func(r *rank) string { return r.Frames[0].Function })
	frame := g.ranks[0].Frames[0]
	if len(innermost) > 1 || strings.Contains(frame.File, "/torch/autograd/") || strings.Contains(frame.File, "/torch/cuda/") {
		return nil
	}
	return g.networkIsSuspect(g.ranks)
}
