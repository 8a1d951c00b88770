package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ringside/spec"
)

// standing is what the evidence so far amounts to.
type standing struct {
	*Inquiry
	typical map[string]float64 // a sound pair's bandwidth, by the model of one end
	own     []Fault            // what each node's own arithmetic shows
	cleared []bool             // whether its traffic is known to be sound
}

func (q *Inquiry) assess() *standing {
	s := &standing{Inquiry: q, typical: q.typicalByModel(), own: q.judgeDevices(), cleared: make([]bool, len(q.nodes))}
	for i := range q.nodes {
		s.cleared[i] = !q.Dead(i) && s.credit(i) >= 2
	}
	return s
}

// typicalByModel starts from the nodes' best results, which bad partners don't drag
// down. Those err on the high side, so they only pick the pairs to take the median of.
// Retests have no say: half of the nodes then meet the standard, and each of the rest has a partner to be retested with.
func (q *Inquiry) typicalByModel() map[string]float64 {
	bests, sound, typical := map[string][]float64{}, map[string][]float64{}, map[string]float64{}
	for _, n := range q.nodes {
		best := 0.0
		for _, l := range n.links {
			best = max(best, l.surveyed)
		}
		if best > 0 {
			bests[n.model()] = append(bests[n.model()], best)
		}
	}
	for model, values := range bests {
		typical[model] = upperMedian(values)
	}
	for _, n := range q.nodes {
		for _, l := range n.links {
			if model := n.model(); l.surveyed >= slowBelow*typical[model] {
				sound[model] = append(sound[model], l.surveyed)
			}
		}
	}
	for model, values := range sound {
		typical[model] = min(upperMedian(values), typical[model])
	}
	return typical
}

func (s *standing) expected(p Pair) float64 {
	return min(s.typical[s.nodes[p[0]].model()], s.typical[s.nodes[p[1]].model()])
}

// credit counts a node's sound results twice, and its passable ones once.
func (s *standing) credit(node int) (credit int) {
	for _, l := range s.nodes[node].links {
		for _, t := range l.trials {
			switch expected := s.expected(l.pair); {
			case t.Fault.Verdict != "":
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
		return Fault{spec.VerdictDead, l.trials[0].Fault.Detail}
	case l.potential < slowBelow*expected:
		return Fault{spec.VerdictSlow, fmt.Sprintf("%.3g GB/s, where %.3g is typical", l.best, expected)}
	}
	return Fault{Verdict: spec.VerdictPassed}
}

// failures lists the links on which a node failed with a cleared partner, the most telling first, whose verdict it gives.
func (s *standing) failures(node int) (verdict spec.Verdict, links []*link) {
	for _, kind := range []spec.Verdict{spec.VerdictWrong, spec.VerdictSlow, spec.VerdictDead} {
		for _, l := range s.nodes[node].links {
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

func (s *standing) judgeNode(node int) Fault {
	own, n := s.own[node], &s.nodes[node]
	verdict, failures := s.failures(node)
	switch {
	case own.Verdict != "":
		return own
	case !s.cleared[node] && len(failures) >= witnesses:
		var partners []string
		for _, l := range failures[:min(len(failures), 4)] {
			partners = append(partners, s.nodes[l.pair.other(node)].name)
		}
		return Fault{verdict, fmt.Sprintf("with each of %s: %s", strings.Join(partners, ", "), s.grade(failures[0]).Detail)}
	case s.credit(node) > 0 || len(n.links) == 0:
		return Fault{Verdict: spec.VerdictPassed}
	}
	l := n.links[0]
	if !slices.ContainsFunc(n.links, func(l *link) bool { return !s.Dead(l.pair.other(node)) }) {
		return Fault{spec.VerdictUndecided, "its only partners were dead"}
	}
	return Fault{spec.VerdictUndecided, fmt.Sprintf("%s with %s, and there are too few sound nodes to tell which end or link is at fault: %s",
		s.grade(l).Verdict, s.nodes[l.pair.other(node)].name, s.grade(l).Detail)}
}

func (q *Inquiry) sortedLinks() []*link {
	return slices.SortedFunc(maps.Values(q.links), func(a, b *link) int { return slices.Compare(a.pair[:], b.pair[:]) })
}

// Result judges every node and every pair that was measured.
func (q *Inquiry) Result() spec.Diagnosis {
	s := q.assess()
	d := spec.Diagnosis{Rounds: q.rounds, Pairs: []spec.PairVerdict{}}
	var typical []float64
	for i, n := range q.nodes {
		found := s.judgeNode(i)
		v := spec.NodeVerdict{Name: n.name, Verdict: found.Verdict, Detail: found.Detail}
		for device, c := range n.devices {
			if device == 0 || c.GFLOPS < v.GFLOPS {
				v.GFLOPS = c.GFLOPS
			}
		}
		d.Nodes, typical = append(d.Nodes, v), append(typical, s.typical[n.model()])
	}
	d.TypicalBusBW = upperMedian(typical)
	for _, l := range q.sortedLinks() {
		p := spec.PairVerdict{A: l.pair[0], B: l.pair[1], BusBW: l.best, Verdict: s.grade(l).Verdict}
		if p.Verdict == spec.VerdictSlow && !s.confirmed(l) && d.Nodes[p.A].Verdict == spec.VerdictPassed && d.Nodes[p.B].Verdict == spec.VerdictPassed {
			p.Verdict = spec.VerdictPassed
		}
		d.Pairs = append(d.Pairs, p)
	}
	return d
}

// judgeDevices holds each device against the others of its model.
func (q *Inquiry) judgeDevices() []Fault {
	type family struct {
		speeds  []float64
		digests []uint64
		speed   float64
		digest  uint64
		agree   int
	}
	families := map[string]*family{}
	for _, n := range q.nodes {
		for _, c := range n.devices {
			if families[c.Model] == nil {
				families[c.Model] = &family{}
			}
			if f := families[c.Model]; c.Fault.Verdict == "" {
				f.speeds, f.digests = append(f.speeds, c.GFLOPS), append(f.digests, c.Digest)
			}
		}
	}
	for _, f := range families {
		f.speed, f.digest = upperMedian(f.speeds), upperMedian(f.digests) // a majority, if there is one, holds the median
		for _, digest := range f.digests {
			if digest == f.digest {
				f.agree++
			}
		}
	}
	faults := make([]Fault, len(q.nodes))
	for i, n := range q.nodes {
		for device, c := range n.devices {
			f, found, floor := families[c.Model], c.Fault, 0.8
			if c.Shared {
				floor /= 2 // a busy sibling thread alone halves a core's speed
			}
			switch {
			case found.Verdict != "":
			case 2*f.agree <= len(f.digests):
				found = Fault{spec.VerdictUndecided, fmt.Sprintf("%d like devices trained to different weights, and no result has a majority", len(f.digests))}
			case c.Digest != f.digest:
				found = Fault{spec.VerdictWrong, fmt.Sprintf("it trained to other weights than %d like devices did", f.agree)}
			case c.GFLOPS < floor*f.speed:
				found = Fault{spec.VerdictSlow, fmt.Sprintf("a matrix product ran at %.0f GFLOPS, where %.0f is typical", c.GFLOPS, f.speed)}
			}
			if found.Verdict != "" && (faults[i].Verdict == "" || faults[i].Verdict == spec.VerdictSlow) {
				faults[i] = Fault{found.Verdict, fmt.Sprintf("local rank %d: %s", device, found.Detail)}
			}
		}
	}
	return faults
}
