package diagnosis

import (
	"math"
	"slices"
	"strings"

	"ringside/spec"
)

// standing is what an inquiry's evidence so far amounts to.
type standing struct {
	*inquiry
	typical map[standard]float64 // a sound pair's bandwidth
	// credit counts a node's sound results twice, and its passable ones once.
	credit  map[int]int
	cleared map[int]bool // whether its traffic is known to be sound
}

func (q *inquiry) assess() *standing {
	s := &standing{inquiry: q, typical: q.typical(), credit: map[int]int{}, cleared: map[int]bool{}}
	for kind, floor := range q.floors {
		if s.typical[kind] < slowBelow*floor {
			s.typical[kind] = floor
		}
	}
	const enough = 2
	for _, group := range q.groups {
		anyCleared := false
		for _, node := range group {
			s.credit[node] = s.earned(node, true)
			anyCleared = anyCleared || s.credit[node] >= enough && !q.out(node)
		}
		for _, node := range group {
			// A slower tier can hide a slow node, so it counts only where no neighbour can bear witness.
			if !anyCleared {
				s.credit[node] += s.earned(node, false)
			}
			s.cleared[node] = s.credit[node] >= enough && !q.out(node)
		}
	}
	return s
}

// typical starts from the nodes' best results, which bad partners don't drag
// down. Those err on the high side, so they only pick the pairs to take the median of.
// Retests have no say: half of the nodes then meet the standard, and each of the rest has a partner to be retested with.
func (q *inquiry) typical() map[standard]float64 {
	bests, typical := map[standard][]float64{}, map[standard]float64{}
	for _, node := range q.nodes {
		best := map[standard]float64{}
		for _, l := range q.linksOf[node] {
			if kind := q.standardOf(node, l.tier); l.surveyed > best[kind] {
				best[kind] = l.surveyed
			}
		}
		for kind, value := range best {
			bests[kind] = append(bests[kind], value)
		}
	}
	for kind, values := range bests {
		typical[kind] = upperMedian(values)
	}
	q.lowerToMedian(typical)
	q.lowerToMedian(typical) // the best of many results is so high that the first pick leaves out sound pairs
	return typical
}

// lowerToMedian lowers each figure to the median of the pairs that are not slow by it.
func (q *inquiry) lowerToMedian(typical map[standard]float64) {
	sound := map[standard][]float64{}
	for _, node := range q.nodes {
		for _, l := range q.linksOf[node] {
			if kind := q.standardOf(node, l.tier); l.surveyed >= slowBelow*typical[kind] {
				sound[kind] = append(sound[kind], l.surveyed)
			}
		}
	}
	for kind, values := range sound {
		typical[kind] = min(upperMedian(values), typical[kind])
	}
}

func (q *inquiry) standardOf(node int, tier spec.Tier) standard {
	return standard{q.fleet.nodes[node].class, tier}
}

func (s *standing) expected(p Pair) float64 {
	tier := s.tier(p)
	return min(s.typical[s.standardOf(p[0], tier)], s.typical[s.standardOf(p[1], tier)])
}

// earned is a node's credit from its local pairs, or from the others.
func (s *standing) earned(node int, local bool) (credit int) {
	for _, l := range s.linksOf[node] {
		if (l.tier == spec.TierLocal) != local {
			continue
		}
		expected := s.expected(l.pair)
		for _, t := range l.trials {
			switch {
			case t.Fault.Failed():
			case t.potential() >= soundFrom*expected:
				credit += 2
			case t.potential() >= slowBelow*expected:
				credit++
			}
		}
	}
	return credit
}

// grade goes by a link's best trial, except that wrong data is never forgiven.
func (s *standing) grade(l *link) Fault {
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

// failures lists the links on which a node failed with a cleared partner, the most telling first, whose verdict it gives.
func (s *standing) failures(node int) (verdict spec.Verdict, links []*link) {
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
func (s *standing) judge(node int) Fault {
	if s.cleared[node] || s.out(node) {
		return Fault{}
	}
	if verdict, failures := s.failures(node); len(failures) >= witnesses {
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
	return fault(spec.VerdictUndecided, "%s with %s, and there are too few sound nodes to tell which end or link is at fault: %s",
		s.grade(l).Verdict, s.fleet.nodes[l.pair.other(node)].Name, s.grade(l).Detail)
}

// pairs has every pair that was measured. One that was slow between sound ends passes, unless it is so beyond doubt.
func (s *standing) pairs() []spec.PairVerdict {
	pairs, inTier := []spec.PairVerdict{}, map[spec.Tier]float64{}
	for _, l := range s.links {
		inTier[l.tier]++
	}
	for _, l := range s.sortedLinks() {
		p := spec.PairVerdict{A: l.pair[0], B: l.pair[1], BusBW: l.best, Verdict: s.grade(l).Verdict, Tier: l.tier}
		// What few pairs make typical may itself be luck.
		beyondDoubt := s.confirmed(l) && l.potential < slowBelow*s.expected(l.pair)*(1-0.1/math.Sqrt(inTier[l.tier]))
		if p.Verdict == spec.VerdictSlow && !beyondDoubt && !s.judge(p.A).Failed() && !s.judge(p.B).Failed() {
			p.Verdict = spec.VerdictPassed
		}
		pairs = append(pairs, p)
	}
	return pairs
}

// baselines has what is typical in each tier, for the kind of node that most of its pairs have, the nearest tier first.
func (s *standing) baselines(path string) (baselines []spec.PathBaseline) {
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

// peerless has the nodes that are in every pair which they could be compared with, so that their speed says nothing.
func (q *inquiry) peerless() (nodes []int) {
	counts := map[standard]int{}
	for _, l := range q.links {
		a := q.standardOf(l.pair[0], l.tier)
		b := q.standardOf(l.pair[1], l.tier)
		counts[a]++
		if b != a {
			counts[b]++
		}
	}
	for _, node := range q.nodes {
		own := map[standard]int{}
		for _, l := range q.linksOf[node] {
			own[q.standardOf(node, l.tier)]++
		}
		compared := false
		for kind, count := range own {
			compared = compared || count < counts[kind]
		}
		if !compared && !q.out(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// testedBelowPar reports whether a node has no neighbour, and so met only pairs too slow to show all that its own ports carry.
func (s *standing) testedBelowPar(node int) bool {
	best := 0.0
	for _, l := range s.linksOf[node] {
		best = max(best, s.expected(l.pair))
	}
	return len(s.groupOf[node]) == 1 && best > 0 && best < slowBelow*s.typical[s.standardOf(node, spec.TierLocal)]
}
