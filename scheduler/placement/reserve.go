package placement

import (
	"cmp"
	"slices"
	"time"
)

// widenEvery is how long a run waits before its reservation may grow by its own number of nodes.
const widenEvery = time.Hour

// reserve keeps later runs from delaying one that waits. If the running runs'
// timeouts bound when it can start, it takes the nodes that are free soonest, and
// lends their slots until then.
func (c *cluster) reserve(s *survey) {
	type opening struct {
		candidate
		at time.Time
	}
	count := s.request.Spec.Nodes
	var openings []opening
	for _, n := range s.usable {
		if at := c.freeAt(n); !at.IsZero() {
			openings = append(openings, opening{n, at})
		}
	}
	if len(openings) < count {
		c.reserveClosest(s)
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

// reserveClosest is for a run whose start is unknown. It reserves the nodes that are closest to
// fitting. The runs on those may never end, so it also reserves nodes that it has missed, which
// only later runs keep from it. The longer it waits, the more of those it gets.
func (c *cluster) reserveClosest(s *survey) {
	r := s.request
	slices.SortStableFunc(s.usable, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(max(a.short(), 0), max(b.short(), 0)), compareBools(s.wastesDevices(a), s.wastesDevices(b)))
	})
	missedLeft := 0
	if !r.ReservingSince.IsZero() {
		missedLeft = r.Spec.Nodes * (1 + int(c.Now.Sub(r.ReservingSince)/widenEvery))
	}
	for i, n := range s.usable {
		missed := missedLeft > 0 && c.heldByLaterRuns(n, r.ReservingSince) >= n.short()
		if missed {
			missedLeft--
		}
		if missed || i < r.Spec.Nodes {
			// Passing n.until keeps the backfill window of any earlier run that reserves this node.
			n.promise(n.claim(), 0, n.until)
		}
	}
}

// short is how many more slots must come free for a waiting run, beyond what earlier ones are promised.
func (n candidate) short() int { return n.claim() + n.promised - len(n.free) }

// heldByLaterRuns counts the slots that would be free, had the node been reserved since a time.
func (c *cluster) heldByLaterRuns(n candidate, since time.Time) (slots int) {
	for _, held := range n.Held {
		if run := c.running[held.Run]; run != nil && !run.Since.Before(since) {
			slots += held.Slots
		}
	}
	return slots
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
	short := n.short()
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
