package diagnosis

import (
	"math"
	"slices"
	"strings"

	"ringside/spec"
)

// assessment is the conclusion from a path test's evidence so far.
type assessment struct {
	*pathTest
	typical map[baselineKey]float64 // a healthy pair's bandwidth
	// credit counts a node's healthy results twice, and its passable ones once.
	credit  map[int]int
	cleared map[int]bool // whether its traffic is known to be healthy
}

func (pt *pathTest) assess() *assessment {
	s := &assessment{pathTest: pt, typical: pt.typical(), credit: map[int]int{}, cleared: map[int]bool{}}
	for kind, floor := range pt.floors {
		if s.typical[kind] < slowBelow*floor {
			s.typical[kind] = floor
		}
	}
	const enough = 2
	for _, group := range pt.groups {
		anyCleared := false
		for _, node := range group {
			s.credit[node] = s.earned(node, true)
			anyCleared = anyCleared || s.credit[node] >= enough && !pt.out(node)
		}
		for _, node := range group {
			// A slower tier can hide a slow node, so it counts only where no neighbour has been cleared.
			if !anyCleared {
				s.credit[node] += s.earned(node, false)
			}
			s.cleared[node] = s.credit[node] >= enough && !pt.out(node)
		}
	}
	return s
}

// typical estimates a healthy pair's bandwidth. It starts from each node's best result, which bad partners
// don't lower. Those are biased upwards, so they only select the pairs to take the median of. Retests
// are ignored, so that half of the nodes meet the baseline and each of the rest has a partner for its retest.
func (pt *pathTest) typical() map[baselineKey]float64 {
	bests := map[baselineKey][]float64{}
	for _, node := range pt.nodes {
		best := map[baselineKey]float64{}
		for _, l := range pt.linksOf[node] {
			if kind := pt.baselineKeyOf(node, l.tier); l.surveyed > best[kind] {
				best[kind] = l.surveyed
			}
		}
		for kind, value := range best {
			bests[kind] = append(bests[kind], value)
		}
	}
	typical := map[baselineKey]float64{}
	for kind, values := range bests {
		typical[kind] = upperMedian(values)
	}
	pt.lowerToMedian(typical)
	pt.lowerToMedian(typical) // the best of many results is so high that the first pass leaves out healthy pairs
	return typical
}

// lowerToMedian lowers each figure to the median of the pairs that are not slow by it.
func (pt *pathTest) lowerToMedian(typical map[baselineKey]float64) {
	healthy := map[baselineKey][]float64{}
	for _, node := range pt.nodes {
		for _, l := range pt.linksOf[node] {
			if kind := pt.baselineKeyOf(node, l.tier); l.surveyed >= slowBelow*typical[kind] {
				healthy[kind] = append(healthy[kind], l.surveyed)
			}
		}
	}
	for kind, values := range healthy {
		typical[kind] = min(upperMedian(values), typical[kind])
	}
}

func (pt *pathTest) baselineKeyOf(node int, tier spec.Tier) baselineKey {
	return baselineKey{pt.fleet.nodes[node].class, tier}
}

func (s *assessment) expected(p Pair) float64 {
	tier := s.tier(p)
	return min(s.typical[s.baselineKeyOf(p[0], tier)], s.typical[s.baselineKeyOf(p[1], tier)])
}

// earned is a node's credit from its local pairs, or from the others.
func (s *assessment) earned(node int, local bool) (credit int) {
	for _, l := range s.linksOf[node] {
		if (l.tier == spec.TierLocal) != local {
			continue
		}
		expected := s.expected(l.pair)
		for _, t := range l.trials {
			switch {
			case t.Fault.Failed():
			case t.potential() >= healthyFrom*expected:
				credit += 2
			case t.potential() >= slowBelow*expected:
				credit++
			}
		}
	}
	return credit
}

// grade judges a link by its best trial, except that any wrong data fails it.
func (s *assessment) grade(l *link) Fault {
	for _, t := range l.trials {
		if t.Fault.Verdict == spec.VerdictWrong {
			return t.Fault
		}
	}
	switch expected := s.expected(l.pair); {
	case l.best == 0:
		return Fault{Verdict: spec.VerdictDead, Detail: l.trials[0].Fault.Detail}
	case l.potential < slowBelow*expected:
		return fault(spec.VerdictSlow, "%.3g GB/s, where %.3g is typical", l.best, expected)
	}
	return Fault{Verdict: spec.VerdictPassed}
}

// failures lists the links on which a node failed with a cleared partner, strongest evidence first. The verdict is that of the first.
func (s *assessment) failures(node int) (verdict spec.Verdict, links []*link) {
	for _, kind := range []spec.Verdict{spec.VerdictWrong, spec.VerdictSlow, spec.VerdictDead} {
		for _, l := range s.linksOf[node] {
			if s.cleared[l.pair.other(node)] && s.grade(l).Verdict == kind {
				links = append(links, l)
			}
		}
	}
	if len(links) > 0 {
		verdict = s.grade(links[0]).Verdict
	}
	return verdict, links
}

// judge is a node's fault on this path, if it has one.
func (s *assessment) judge(node int) Fault {
	if s.cleared[node] || s.out(node) {
		return Fault{}
	}
	if verdict, failures := s.failures(node); len(failures) >= failuresToBlame {
		var partners []string
		for _, l := range failures[:min(len(failures), 4)] {
			partners = append(partners, s.fleet.nodes[l.pair.other(node)].Name)
		}
		return fault(verdict, "with each of %s: %s", strings.Join(partners, ", "), s.grade(failures[0]).Detail)
	}
	failed := slices.IndexFunc(s.linksOf[node], func(l *link) bool { return s.grade(l).Failed() && !s.out(l.pair.other(node)) })
	if s.credit[node] > 0 || failed < 0 {
		return Fault{}
	}
	l := s.linksOf[node][failed]
	return fault(spec.VerdictUndecided, "%s with %s, and there are too few healthy nodes to tell which end or link is at fault: %s",
		s.grade(l).Verdict, s.fleet.nodes[l.pair.other(node)].Name, s.grade(l).Detail)
}

// pairs returns every measured pair. A slow pair between healthy nodes passes, unless it is slow beyond doubt.
func (s *assessment) pairs() []spec.PairVerdict {
	pairs := []spec.PairVerdict{}
	inTier := map[spec.Tier]float64{}
	for _, l := range s.links {
		inTier[l.tier]++
	}
	for _, l := range s.sortedLinks() {
		p := spec.PairVerdict{A: l.pair[0], B: l.pair[1], BusBW: l.best, Verdict: s.grade(l).Verdict, Tier: l.tier}
		// A baseline from few pairs may itself be luck, so the margin grows as the sample shrinks.
		beyondDoubt := s.confirmed(l) && l.potential < slowBelow*s.expected(l.pair)*(1-0.1/math.Sqrt(inTier[l.tier]))
		if p.Verdict == spec.VerdictSlow && !beyondDoubt && !s.judge(p.A).Failed() && !s.judge(p.B).Failed() {
			p.Verdict = spec.VerdictPassed
		}
		pairs = append(pairs, p)
	}
	return pairs
}

// baselines returns the typical bandwidth of each tier, nearest first, for the kind of node that most of its pairs have.
func (s *assessment) baselines(path string) (baselines []spec.PathBaseline) {
	for _, tier := range []spec.Tier{spec.TierLocal, spec.TierOtherDomain, spec.TierOtherZone} {
		var values []float64
		for _, l := range s.links {
			if l.tier == tier {
				values = append(values, s.expected(l.pair))
			}
		}
		if typical := upperMedian(values); typical > 0 {
			baselines = append(baselines, spec.PathBaseline{Path: path, Tier: tier, BusBW: typical})
		}
	}
	return baselines
}

// peerless returns the nodes whose speed cannot be judged, because every comparable pair includes them.
func (pt *pathTest) peerless() (nodes []int) {
	counts := map[baselineKey]int{}
	for _, l := range pt.links {
		a := pt.baselineKeyOf(l.pair[0], l.tier)
		b := pt.baselineKeyOf(l.pair[1], l.tier)
		counts[a]++
		if b != a {
			counts[b]++
		}
	}
	for _, node := range pt.nodes {
		own := map[baselineKey]int{}
		for _, l := range pt.linksOf[node] {
			own[pt.baselineKeyOf(node, l.tier)]++
		}
		compared := false
		for kind, count := range own {
			compared = compared || count < counts[kind]
		}
		if !compared && !pt.out(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// onlyTestedAcrossTiers reports whether a node has no neighbour, so that all its pairs were too slow to load its ports fully.
func (s *assessment) onlyTestedAcrossTiers(node int) bool {
	best := 0.0
	for _, l := range s.linksOf[node] {
		best = max(best, s.expected(l.pair))
	}
	return len(s.groupOf[node]) == 1 && best > 0 && best < slowBelow*s.typical[s.baselineKeyOf(node, spec.TierLocal)]
}
