package hang

import (
	"slices"
	"time"

	"ringside/verdict/ranks"
)

// Unheard lists the nodes that have stopped reporting, if ranks elsewhere have waited at least patience for them and for nobody else.
// waits words what those ranks wait in.
func Unheard(snapshot ranks.Snapshot, patience time.Duration) (nodes []string, waits string) {
	g := newGraph(snapshot)
	waiters := g.liveWaiters(patience)
	if len(waiters) == 0 {
		return nil, ""
	}
	t := g.follow(waiters)
	if len(t.roots) > 0 {
		return nil, ""
	}
	unheard := t.stale
	if len(t.awaited) == 0 && waiters[0].group != nil { // Every member has made the call, so one fell silent inside it.
		for _, m := range waiters[0].group.members {
			if m.rank.stale {
				unheard = append(unheard, m.rank)
			}
		}
	}
	for _, r := range unheard {
		nodes = append(nodes, r.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes), g.describeWaits(nil)
}
