package placement

import (
	"cmp"
	"slices"
)

// Replacement is a running run's wish for another node in the place of a slow one.
type Replacement struct {
	// Request's Hold has the allocations that the run has now.
	Request
	// Slow lists the nodes that it has found slow. None of them is a spare.
	Slow []string
}

// keepSpares keeps a spare for each failing run, since its verdict will most likely blame a node.
func (c *cluster) keepSpares() {
	for _, r := range slices.SortedFunc(slices.Values(c.Failing), func(a, b Request) int { return byUrgency(&a, &b) }) {
		if spare := c.survey(&r).spare(nil); spare != nil {
			c.keep(r.Run, []Allocation{*spare})
		}
	}
}

// decideReplacements gives each a spare, out of what no queued run takes or waits for.
func (c *cluster) decideReplacements(decisions []Decision) []Decision {
	if c.full() { // Some of the queue has had no turn.
		return decisions
	}
	for _, r := range slices.SortedFunc(slices.Values(c.Replacements), func(a, b Replacement) int { return byUrgency(&a.Request, &b.Request) }) {
		s := c.survey(&r.Request)
		if spare := s.spare(r.Slow); spare != nil {
			c.keep(r.Run, []Allocation{*spare})
			decisions = append(decisions, Decision{Run: r.Run, Device: s.device, Spare: spare})
		}
	}
	return decisions
}

func byUrgency(a, b *Request) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Run, b.Run))
}

// spare is the best node that fits, outside the request's hold and the unfit ones. It is nil if there is none.
func (s *survey) spare(unfit []string) *Allocation {
	spares := slices.DeleteFunc(s.nodes[fits], func(n candidate) bool { return s.own[n.Name] != nil || slices.Contains(unfit, n.Name) })
	if len(spares) == 0 {
		return nil
	}
	rate := s.rater()
	best := spares[0]
	bestRating := rate(best)
	for _, n := range spares[1:] {
		rating := rate(n)
		if cmp.Or(rating.compare(bestRating), cmp.Compare(len(n.free), len(best.free))) < 0 {
			best = n
			bestRating = rating
		}
	}
	return new(s.allocationOn(best))
}
