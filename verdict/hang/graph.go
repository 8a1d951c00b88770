package hang

import (
	"cmp"
	"slices"
	"time"

	"ringside/verdict/ranks"
	"ringside/wire"
)

// staleAge is when a node's summary stops telling what its ranks do now. Summaries come every 2 s.
const staleAge = 7 * time.Second

// graph is a snapshot, indexed by world rank and by process group.
type graph struct {
	ranks       []*rank
	byWorldRank map[int]*rank
	groups      []*group // in the order in which they were first seen
	byName      map[string]*group
	worldSize   int
	final       bool
	// duplicated says that several processes claim one world rank.
	duplicated bool
}

// rank is a world rank, and what it waits for.
type rank struct {
	*ranks.Rank
	// Liveness takes the place of the reported one. See [livenessOf].
	Liveness wire.Liveness
	stale    bool
	// call is the first unfinished call that it reports, and group is that call's.
	call  *wire.Call
	group *group
	// blind says that it waits, but nothing tells for whom.
	blind bool
}

// group is a process group, with the members that have reported.
type group struct {
	size int
	// members begins with the one that has issued the fewest collectives.
	members []member
}

type member struct {
	rank *rank
	*wire.GroupPosition
}

func newGraph(snapshot ranks.Snapshot) *graph {
	g := &graph{byWorldRank: make(map[int]*rank, len(snapshot.Ranks)), byName: map[string]*group{}, final: snapshot.Final}
	// A process that is gone is left out if a live one has its world rank, as after a restart.
	alive := map[int]bool{}
	for i := range snapshot.Ranks {
		if r := &snapshot.Ranks[i]; r.Liveness != wire.Gone {
			alive[r.WorldRank] = true
		}
	}
	for i := range snapshot.Ranks {
		if r := &snapshot.Ranks[i]; r.Liveness != wire.Gone || !alive[r.WorldRank] {
			g.add(r)
		}
	}
	for _, each := range g.groups {
		slices.SortStableFunc(each.members, func(a, b member) int { return cmp.Compare(a.Issued, b.Issued) })
		each.inferWaits()
	}
	if g.final {
		g.inferWaitsFromStacks()
	}
	return g
}

func (g *graph) add(reported *ranks.Rank) {
	r := &rank{Rank: reported, Liveness: livenessOf(reported)}
	r.stale = !g.final && r.Liveness != wire.Gone && r.Age > staleAge
	g.ranks = append(g.ranks, r)
	g.duplicated = g.duplicated || g.byWorldRank[r.WorldRank] != nil
	g.byWorldRank[r.WorldRank] = r
	g.worldSize = max(g.worldSize, r.WorldSize, r.WorldRank+1)
	unconfirmed := false
	for i := range r.Groups {
		position := &r.Groups[i]
		joined := g.groupNamed(position.Group)
		joined.size = max(joined.size, position.Size)
		joined.members = append(joined.members, member{r, position})
		unconfirmed = unconfirmed || position.Unconfirmed
		if r.call == nil && len(position.Calls) > 0 {
			r.call = &position.Calls[0]
			r.group = joined
		}
	}
	r.blind = r.Waiting && r.call == nil && !unconfirmed
}

// livenessOf counts a rank as gone once its script and its probe have ended, though Python may take long to exit.
func livenessOf(r *ranks.Rank) wire.Liveness {
	if r.Ending != "" && r.Liveness != wire.Reporting {
		return wire.Gone
	}
	return r.Liveness
}

func (g *graph) groupNamed(name string) *group {
	found := g.byName[name]
	if found == nil {
		found = &group{}
		g.byName[name] = found
		g.groups = append(g.groups, found)
	}
	return found
}

// inferWaits is for members without a flight recorder. One that has issued more than another waits for it.
// The counts of a member that no longer reports are too low, so being ahead of those also takes a stack that may wait.
func (g *group) inferWaits() {
	current := slices.IndexFunc(g.members, func(m member) bool { return m.rank.hasCurrentCounts() })
	for _, m := range g.members {
		if !m.Unconfirmed || m.rank.call != nil {
			continue
		}
		last := g.members[0]
		ahead := current >= 0 && m.Issued > g.members[current].Issued
		aheadOfSilent := m.Issued > last.Issued && (m.rank.Waiting || last.rank.Liveness == wire.Stopped)
		m.rank.blind = m.rank.blind || ahead || aheadOfSilent
	}
}

// inferWaitsFromStacks is for sampled ranks, in a framework whose waits are not known.
// If all but one have the same stack, they are taken to wait for that one. Healthy ranks can look
// the same, so this only explains an attempt that has already stalled or timed out.
func (g *graph) inferWaitsFromStacks() {
	if len(g.ranks) < 3 || slices.ContainsFunc(g.ranks, func(r *rank) bool { return !r.Sampled || len(r.Frames) == 0 }) {
		return
	}
	odd := oddOne(g.ranks, func(r *rank) string { return string(r.AppendStackKey(nil)) })
	if odd == nil || odd.Waiting || odd.MayWait {
		return
	}
	for _, r := range g.ranks {
		r.blind = r != odd
	}
}

// oddOne returns the only rank whose key differs from that of two or more others, or nil.
func oddOne[K comparable](among []*rank, key func(*rank) K) *rank {
	alike := partition(among, key)
	if len(alike) != 2 || len(alike[0]) < 2 || len(alike[1]) != 1 {
		return nil
	}
	return alike[1][0]
}

// partition groups values by a key. The largest part comes first, and among equals the one that was seen first.
func partition[V any, K comparable](values []V, key func(V) K) [][]V {
	var parts [][]V
	places := map[K]int{}
	for _, value := range values {
		k := key(value)
		place, found := places[k]
		if !found {
			place = len(parts)
			places[k] = place
			parts = append(parts, nil)
		}
		parts[place] = append(parts[place], value)
	}
	slices.SortStableFunc(parts, func(a, b []V) int { return cmp.Compare(len(b), len(a)) })
	return parts
}

func (g *graph) filter(keep func(*rank) bool) []*rank {
	return slices.DeleteFunc(slices.Clone(g.ranks), func(r *rank) bool { return !keep(r) })
}

func (r *rank) waits() bool { return !r.stale && (r.call != nil || r.blind) }

// frozen reports whether its process exists, but its probe does not run.
func (r *rank) frozen() bool { return r.Liveness != wire.Reporting && r.Liveness != wire.Gone }

func (r *rank) hasCurrentCounts() bool {
	if r.Liveness == wire.Gone {
		return r.Ending != "" || seconds(r.WaitedSeconds) >= leastFinalWait
	}
	return r.Liveness == wire.Reporting && !r.stale
}

func (r *rank) still() time.Duration { return seconds(r.StillSeconds) }

// waited is how long it is known to have waited. StillSeconds also counts the time since a probe fell silent.
func (r *rank) waited() time.Duration {
	if r.Liveness == wire.Reporting || r.Sampled {
		return r.still()
	}
	return seconds(r.WaitedSeconds)
}
