package diagnosis

import (
	"cmp"
	"maps"
	"slices"

	"ringside/spec"
)

// A pair's bandwidth, as a part of what is typical, is slow below slowBelow. From
// soundFrom on it clears both ends at once; in between it takes two such results.
const (
	slowBelow = 0.85
	soundFrom = 0.92
)

// witnesses is how many cleared partners a node must fail with to be blamed.
const witnesses = 2

// inquiry finds the bad nodes and links of one path: the network, NVLink, or a rail.
//
// A survey pairs every node with two others, or with all. A node that does well
// with a neighbour is cleared, since a pair is only as good as its worse end. The rest
// are retested against cleared nodes, and blamed when they fail with two of them.
// A pair that keeps failing although both its ends are cleared is a bad link.
type inquiry struct {
	scope
	fleet *fleet
	// groups has the nodes whose pairs are all local, the largest group first.
	groups  [][]int
	groupOf map[int][]int
	links   map[Pair]*link
	linksOf map[int][]*link
	// floors has what the path's siblings reach, which is the standard where all of its own pairs fall short of it.
	floors map[standard]float64

	nearRounds, surveyRounds, rounds int
}

// scope says whom an inquiry pairs.
type scope struct {
	nodes    []int
	thorough bool // surveys every pair
	// nvlink pairs only the nodes of one NVLink domain.
	nvlink bool
}

// standard names the pairs that are compared with one another.
type standard struct {
	class string // of one end
	tier  spec.Tier
}

type link struct {
	pair            Pair
	tier            spec.Tier
	trials          []Measurement
	best, potential float64
	surveyed        float64 // the best before any retest
}

func newInquiry(f *fleet, s scope) *inquiry {
	q := &inquiry{scope: s, fleet: f, groupOf: map[int][]int{}, links: map[Pair]*link{}, linksOf: map[int][]*link{}}
	groups := map[[2]string][]int{}
	for _, node := range s.nodes {
		groups[q.place(node)] = append(groups[q.place(node)], node)
	}
	q.groups = slices.SortedFunc(maps.Values(groups), func(a, b []int) int { return cmp.Or(len(b)-len(a), a[0]-b[0]) })
	for _, node := range s.nodes {
		q.groupOf[node] = groups[q.place(node)]
	}
	q.planSurvey()
	return q
}

// place is a node's zone and NVLink domain.
func (q *inquiry) place(node int) [2]string {
	n := &q.fleet.nodes[node]
	if q.nvlink {
		return [2]string{"", n.domain}
	}
	return [2]string{n.Zone, n.domain}
}

func (q *inquiry) tier(p Pair) spec.Tier {
	switch a, b := q.place(p[0]), q.place(p[1]); {
	case a[0] != b[0]:
		return spec.TierOtherZone
	case a[1] != b[1]:
		return spec.TierOtherDomain
	}
	return spec.TierLocal
}

func (q *inquiry) out(node int) bool { return q.fleet.nodes[node].out }

// add records what a pair measured.
func (q *inquiry) add(pair Pair, m Measurement) {
	if m.Fault.Failed() && (q.out(pair[0]) || q.out(pair[1])) {
		return // which says nothing of the other end
	}
	l := q.links[pair]
	if l == nil {
		l = &link{pair: pair, tier: q.tier(pair)}
		q.links[pair] = l
		for _, end := range pair {
			q.linksOf[end] = append(q.linksOf[end], l)
		}
	}
	l.trials = append(l.trials, m)
	if !m.Fault.Failed() {
		l.best = max(l.best, m.BusBW)
		l.potential = max(l.potential, m.potential())
	}
	if q.rounds <= q.surveyRounds {
		l.surveyed = l.best
	}
}

func (q *inquiry) sortedLinks() []*link {
	return slices.SortedFunc(maps.Values(q.links), func(a, b *link) int { return slices.Compare(a.pair[:], b.pair[:]) })
}

// anyLink reports whether one of those measured meets a condition.
func (q *inquiry) anyLink(condition func(*link) bool) bool {
	for _, l := range q.links {
		if condition(l) {
			return true
		}
	}
	return false
}
