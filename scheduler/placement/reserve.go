package placement

import (
	"cmp"
	"slices"
	"time"
)

// widenEvery is how long a run waits before its reservation may grow by its own number of nodes.
const widenEvery = time.Hour

// opening is when one of a survey's usable nodes will have room.
type opening struct {
	index int
	at    time.Time
}

// reserve keeps later runs from delaying one that waits. If the running runs'
// timeouts bound when it can start, it takes the nodes that are free soonest, and
// lends their slots until then.
func (c *cluster) reserve(s *survey) {
	count := s.count
	openings := c.openings[:0]
	for i := range s.usable {
		if at := c.freeAt(&s.usable[i]); !at.IsZero() {
			openings = append(openings, opening{i, at})
		}
	}
	c.openings = openings
	if len(openings) < count {
		c.reserveClosest(s)
		return
	}
	slices.SortFunc(openings, func(a, b opening) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.index, b.index)) })
	start := openings[count-1].at
	if start.Before(s.request.NotBefore) {
		start = s.request.NotBefore
	}
	for _, o := range openings[:count] {
		n := &s.usable[o.index]
		n.promise(s.request.Run, n.claim(), c.releasedBy(n.node, start), start)
	}
}

// reserveClosest is for a run whose start is unknown. It reserves the nodes that are closest to
// fitting. The runs on those may never end, so it also reserves nodes that it has missed, which
// only later runs keep from it. The longer it waits, the more of those it gets.
func (c *cluster) reserveClosest(s *survey) {
	r := s.request
	missedLeft := 0
	if !r.ReservingSince.IsZero() {
		missedLeft = s.count * (1 + int(c.Now.Sub(r.ReservingSince)/widenEvery))
	}
	for i, near := range s.closestFirst() {
		n := s.usable[near.index]
		missed := missedLeft > 0 && c.heldByLaterRuns(n, r.ReservingSince).covers(n.short())
		if missed {
			missedLeft--
		}
		if missed || i < s.count {
			// Passing n.until keeps the backfill window of any earlier run that reserves this node.
			n.promise(r.Run, n.claim(), amounts{}, n.until)
		}
	}
}

// nearness is how close one of a survey's usable nodes is to fitting.
type nearness struct {
	short        float64
	waste, index int
}

func (s *survey) closestFirst() []nearness {
	s.closest = s.closest[:0]
	for i, n := range s.usable {
		s.closest = append(s.closest, nearness{short: n.inSlots(n.short()), waste: s.waste(n), index: i})
	}
	slices.SortFunc(s.closest, func(a, b nearness) int {
		return cmp.Or(cmp.Compare(a.short, b.short), cmp.Compare(a.waste, b.waste), cmp.Compare(a.index, b.index))
	})
	return s.closest
}

// short is how much more must come free for a waiting run, beyond what earlier ones are promised.
func (n *candidate) short() amounts { return n.shortOf(n.claim()) }

func (n *node) shortOf(needs amounts) amounts {
	return needs.plus(n.promised).minus(n.left).where(needs)
}

// heldByLaterRuns is what would be free, had the node been reserved since a time.
func (c *cluster) heldByLaterRuns(n candidate, since time.Time) (sum amounts) {
	for _, held := range n.Held {
		if run := c.running[held.Run]; run != nil && !run.Since.Before(since) {
			sum = sum.plus(n.heldBy(held))
		}
	}
	return sum
}

// promise adds a run's need, given how much will have come free by its start.
func (n *node) promise(run int64, need, released amounts, start time.Time) {
	if n.promised.isNothing() || start.Before(n.until) {
		n.until = start
		n.lender = run
	}
	n.promised = n.promised.plus(need)
	n.reserved = n.reserved.between(n.promised.minus(released).where(need), n.left)
}

// freeAt is when a node is sure to have room beyond what it has promised, or zero if it never is.
func (c *cluster) freeAt(n *candidate) time.Time {
	short := n.short()
	if short.isNothing() {
		return c.Now
	}
	type release struct {
		at      time.Time
		amounts amounts
	}
	releases := make([]release, 0, 8)
	for _, held := range n.Held {
		if end := c.endOf(held); !end.IsZero() {
			releases = append(releases, release{end, n.heldBy(held)})
		}
	}
	slices.SortFunc(releases, func(a, b release) int { return a.at.Compare(b.at) })
	for _, r := range releases {
		short = short.minus(r.amounts)
		if short.isNothing() {
			return r.at
		}
	}
	return time.Time{}
}

func (c *cluster) releasedBy(n *node, at time.Time) (sum amounts) {
	for _, held := range n.Held {
		if end := c.endOf(held); !end.IsZero() && !end.After(at) {
			sum = sum.plus(n.heldBy(held))
		}
	}
	return sum
}

// endOf is zero for the slots that a run has left on a lost node, as for a run with no timeout.
func (c *cluster) endOf(held Holding) time.Time {
	if run := c.running[held.Run]; run != nil {
		return run.EndsBy
	}
	return time.Time{}
}
