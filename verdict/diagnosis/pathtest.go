package diagnosis

import (
	"cmp"
	"maps"
	"slices"

	"ringside/spec"
)

// Thresholds for a pair's bandwidth, as a fraction of the typical one. Below slowBelow it is slow.
// From healthyFrom on, one result clears both ends. In between, it takes two results.
const (
	slowBelow   = 0.85
	healthyFrom = 0.92
)

// failuresToBlame is how many cleared partners a node must fail with to be blamed.
const failuresToBlame = 2

// pathTest finds the bad nodes and links of one path: the network, NVLink, or a rail.
//
// A survey pairs every node with two others, or with all. A node that does well
// with a neighbour is cleared, since a pair is only as good as its worse end. The rest
// are retested against cleared nodes, and blamed when they fail with two of them.
// A pair that keeps failing although both its ends are cleared is a bad link.
type pathTest struct {
	scope
	fleet *fleet
	// groups has the nodes whose pairs are all local, the largest group first.
	groups  [][]int
	groupOf map[int][]int
	links   map[Pair]*link
	linksOf map[int][]*link
	// floors holds what the path's sibling rails reach. It becomes the baseline if all of this path's own pairs fall short of it.
	floors map[baselineKey]float64

	nearRounds, surveyRounds, rounds int
}

// scope says which nodes a path test pairs.
type scope struct {
	nodes    []int
	thorough bool // surveys every pair
	// nvlink pairs only the nodes of one NVLink domain.
	nvlink bool
}

// baselineKey identifies the pairs that are compared with one another.
type baselineKey struct {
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

func newPathTest(f *fleet, s scope) *pathTest {
	pt := &pathTest{scope: s, fleet: f, groupOf: map[int][]int{}, links: map[Pair]*link{}, linksOf: map[int][]*link{}}
	groups := map[[2]string][]int{}
	for _, node := range s.nodes {
		groups[pt.place(node)] = append(groups[pt.place(node)], node)
	}
	pt.groups = slices.SortedFunc(maps.Values(groups), func(a, b []int) int { return cmp.Or(len(b)-len(a), a[0]-b[0]) })
	for _, node := range s.nodes {
		pt.groupOf[node] = groups[pt.place(node)]
	}
	pt.planSurvey()
	return pt
}

// place is a node's zone and NVLink domain.
func (pt *pathTest) place(node int) [2]string {
	n := &pt.fleet.nodes[node]
	if pt.nvlink {
		return [2]string{"", n.domain}
	}
	return [2]string{n.Zone, n.domain}
}

func (pt *pathTest) tier(p Pair) spec.Tier {
	switch a, b := pt.place(p[0]), pt.place(p[1]); {
	case a[0] != b[0]:
		return spec.TierOtherZone
	case a[1] != b[1]:
		return spec.TierOtherDomain
	}
	return spec.TierLocal
}

func (pt *pathTest) out(node int) bool { return pt.fleet.nodes[node].out }

// add records what a pair measured.
func (pt *pathTest) add(pair Pair, m Measurement) {
	if m.Fault.Failed() && (pt.out(pair[0]) || pt.out(pair[1])) {
		return // the failure says nothing about the other end
	}
	l := pt.links[pair]
	if l == nil {
		l = &link{pair: pair, tier: pt.tier(pair)}
		pt.links[pair] = l
		for _, end := range pair {
			pt.linksOf[end] = append(pt.linksOf[end], l)
		}
	}
	l.trials = append(l.trials, m)
	if !m.Fault.Failed() {
		l.best = max(l.best, m.BusBW)
		l.potential = max(l.potential, m.potential())
	}
	if pt.rounds <= pt.surveyRounds {
		l.surveyed = l.best
	}
}

func (pt *pathTest) sortedLinks() []*link {
	return slices.SortedFunc(maps.Values(pt.links), func(a, b *link) int { return slices.Compare(a.pair[:], b.pair[:]) })
}

// anyLink reports whether one of those measured meets a condition.
func (pt *pathTest) anyLink(condition func(*link) bool) bool {
	for _, l := range pt.links {
		if condition(l) {
			return true
		}
	}
	return false
}
