package placement

import (
	"cmp"
	"slices"

	"ringside/spec"
)

// choose takes the nodes that suit the request best. Among equals it takes the fullest, so that
// whole nodes stay free, and takes them from as few values of the topology label as it can.
func (c *cluster) choose(s *survey) []candidate {
	fit := s.nodes[fits]
	count := s.request.Spec.Nodes
	bySuitability := s.bySuitability()
	slices.SortStableFunc(fit, func(a, b candidate) int { return cmp.Or(bySuitability(a, b), cmp.Compare(len(a.free), len(b.free))) })
	worse := slices.IndexFunc(fit, func(n candidate) bool { return bySuitability(fit[0], n) != 0 })
	if worse >= 0 {
		fit = fit[:max(worse, count)]
	}
	if count > 1 {
		fit = c.byTopology(fit, count)
	}
	fit = fit[:count]
	slices.SortFunc(fit, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.Labels[c.Topology], b.Labels[c.Topology]), CompareNames(a.Name, b.Name))
	})
	return fit
}

// suitability is how well a node suits a request.
type suitability struct {
	own, preferred, near bool
	avoided, waste       int
}

// compare puts first the nodes of the run's hold, and last those to avoid. Among the rest come first
// those that have the run's files, then a CPU run's CPU nodes, and then those in the racks of its hold.
func (a suitability) compare(b suitability) int {
	return cmp.Or(
		compareBools(b.own, a.own),
		cmp.Compare(a.avoided, b.avoided),
		compareBools(b.preferred, a.preferred),
		cmp.Compare(a.waste, b.waste),
		compareBools(b.near, a.near),
	)
}

func (s *survey) bySuitability() func(a, b candidate) int {
	rate := s.rater()
	return func(a, b candidate) int { return rate(a).compare(rate(b)) }
}

// rater returns a function that tells how well a node suits the request.
func (s *survey) rater() func(candidate) suitability {
	r := s.request
	preferred := setOf(r.Prefer)
	avoided := make(map[string]int, len(r.Avoid))
	for i, name := range r.Avoid {
		avoided[name] = i + 1
	}
	near := s.ownRacks()
	return func(n candidate) suitability {
		return suitability{own: s.own[n.Name] != nil, avoided: avoided[n.Name], preferred: preferred[n.Name], waste: s.waste(n), near: near(n)}
	}
}

// ownRacks returns a test of whether a node shares its value of the topology label with one of the request's hold.
func (s *survey) ownRacks() func(candidate) bool {
	if len(s.own) == 0 {
		return func(candidate) bool { return false }
	}
	racks := map[string]bool{}
	for _, n := range s.all {
		if s.own[n.Name] != nil {
			racks[n.Labels[s.topology]] = true
		}
	}
	return func(n candidate) bool { return racks[n.Labels[s.topology]] }
}

// waste ranks what a CPU run would cost a node's accelerators: nothing, their node's spare cores, or their slots.
func (s *survey) waste(n candidate) int {
	switch {
	case s.device != spec.DeviceCPU || !n.hasGPUs():
		return 0
	case n.need == 0:
		return 1
	}
	return 2
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// byTopology puts first the smallest group that has count nodes or, if none has, the largest groups.
func (c *cluster) byTopology(fit []candidate, count int) []candidate {
	var groups [][]candidate
	var unlabelled []candidate
	index := map[string]int{}
	for _, n := range fit {
		value, labelled := n.Labels[c.Topology]
		if !labelled {
			unlabelled = append(unlabelled, n)
			continue
		}
		if _, known := index[value]; !known {
			index[value] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[value]] = append(groups[index[value]], n)
	}
	free := func(group []candidate) (sum int) {
		for _, n := range group[:count] {
			sum += len(n.free)
		}
		return sum
	}
	slices.SortStableFunc(groups, func(a, b []candidate) int {
		if len(a) >= count && len(b) >= count {
			return cmp.Or(cmp.Compare(free(a), free(b)), cmp.Compare(len(a), len(b)))
		}
		return cmp.Compare(len(b), len(a))
	})
	return append(slices.Concat(groups...), unlabelled...)
}
