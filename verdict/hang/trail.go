package hang

import (
	"cmp"
	"slices"

	"ringside/wire"
)

// trail is all that some waiting ranks wait for, directly or through others.
type trail struct {
	graph *graph
	// roots are the awaited ranks that wait for nobody, by world rank.
	roots []*rank
	// awaited has every rank that some rank on the trail waits for.
	awaited map[*rank]bool
	// stale has the awaited ranks whose nodes have stopped reporting, and missing says that some have never reported.
	stale   []*rank
	missing bool

	queue  []*rank
	queued map[*rank]bool
	// passed counts the members of each group that are awaited already, which keeps the walk linear.
	passed    map[*group]int
	passedAll bool
}

// follow walks from the waiters to the ranks that wait for nobody.
func (g *graph) follow(waiters []*rank) *trail {
	t := &trail{graph: g, awaited: map[*rank]bool{}, queued: map[*rank]bool{}, passed: map[*group]int{}}
	for _, r := range waiters {
		t.enqueue(r)
	}
	for i := 0; i < len(t.queue); i++ {
		t.visit(t.queue[i])
	}
	slices.SortFunc(t.roots, func(a, b *rank) int { return cmp.Compare(a.WorldRank, b.WorldRank) })
	return t
}

func (t *trail) enqueue(r *rank) {
	if !t.queued[r] {
		t.queued[r] = true
		t.queue = append(t.queue, r)
	}
}

func (t *trail) await(r *rank) {
	if r == nil {
		t.missing = true
		return
	}
	t.awaited[r] = true
	t.enqueue(r)
}

func (t *trail) visit(r *rank) {
	switch {
	case r.stale:
		t.stale = append(t.stale, r)
	case !r.waits():
		t.roots = append(t.roots, r)
	case r.blind:
		t.awaitEveryone()
	default:
		for i := range r.Groups {
			t.awaitCalls(&r.Groups[i])
		}
	}
}

func (t *trail) awaitEveryone() {
	if t.passedAll {
		return
	}
	t.passedAll = true
	t.missing = t.missing || len(t.graph.ranks) < t.graph.worldSize
	for _, r := range t.graph.ranks {
		t.await(r)
	}
}

func (t *trail) awaitCalls(position *wire.GroupPosition) {
	for _, call := range position.Calls {
		if call.Peer != nil {
			t.await(t.graph.byWorldRank[*call.Peer])
			continue
		}
		t.awaitMembers(t.graph.byName[position.Group], call.Number)
	}
}

// awaitMembers follows those that have not issued a collective, or for a receive from any member, all of them.
func (t *trail) awaitMembers(g *group, number int64) {
	t.missing = t.missing || len(g.members) < g.size
	next := t.passed[g]
	for next < len(g.members) && (number == 0 || g.members[next].Issued < number) {
		t.await(g.members[next].rank)
		next++
	}
	t.passed[g] = next
}

// complete reports whether every awaited rank has a current report.
func (t *trail) complete() bool { return !t.missing && len(t.stale) == 0 }

// culprit is the one rank that holds up the others, or nil.
func (t *trail) culprit() *rank {
	candidates := t.roots
	if len(candidates) == 0 {
		// A rank that froze inside a call still reports that call. One that is merely silent has threads that finish it.
		candidates = t.graph.filter(func(r *rank) bool {
			return !r.stale && (r.Liveness == wire.Stopped || r.frozen() && t.awaited[r] && !r.blind)
		})
	}
	if len(candidates) != 1 || candidates[0].MayWait {
		return nil
	}
	return candidates[0]
}
