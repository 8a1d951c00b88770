package placement

import (
	"slices"
	"time"
)

// reserve keeps later runs from delaying one that waits. If the running runs'
// timeouts bound when it can start, it takes the nodes that are free soonest, and
// lends their slots until then. If not, any node may be the next to come free,
// so it keeps what it needs of them all.
func (c *cluster) reserve(s *survey) {
	type opening struct {
		candidate
		at time.Time
	}
	usable, count := s.usable, s.request.Spec.Nodes
	var openings []opening
	for _, n := range usable {
		if at := c.freeAt(n); !at.IsZero() {
			openings = append(openings, opening{n, at})
		}
	}
	if len(openings) < count {
		for _, n := range usable {
			n.promise(n.claim(), 0, n.until) // behind an earlier run, what is lent until that one starts stays lent
		}
		return
	}
	slices.SortStableFunc(openings, func(a, b opening) int { return a.at.Compare(b.at) })
	start := openings[count-1].at
	if start.Before(s.request.NotBefore) {
		start = s.request.NotBefore
	}
	for _, n := range openings[:count] {
		n.promise(n.claim(), c.releasedBy(n.node, start), start)
	}
}

// promise adds a need, given how many busy slots will have come free by its start.
func (n *node) promise(need, released int, start time.Time) {
	if n.promised == 0 || start.Before(n.until) {
		n.until = start
	}
	n.promised += need
	n.reserved = min(max(n.reserved, n.promised-released), len(n.free))
}

// freeAt is when a node is sure to have room beyond what it has promised, or zero if it never is.
func (c *cluster) freeAt(n candidate) (at time.Time) {
	short := n.claim() + n.promised - len(n.free)
	if short <= 0 {
		return c.Now
	}
	for _, held := range n.Held {
		if end := c.endOf(held); !end.IsZero() && (at.IsZero() || end.Before(at)) && c.releasedBy(n.node, end) >= short {
			at = end
		}
	}
	return at
}

func (c *cluster) releasedBy(n *node, at time.Time) (slots int) {
	for _, held := range n.Held {
		if end := c.endOf(held); !end.IsZero() && !end.After(at) {
			slots += held.Slots
		}
	}
	return slots
}

// endOf is zero for the slots that a run has left on a lost node, as for a run with no timeout.
func (c *cluster) endOf(held Holding) time.Time {
	if run := c.running[held.Run]; run != nil {
		return run.EndsBy
	}
	return time.Time{}
}
