package placement

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/spec"
)

// restart is a request with a hold. It is decided before the queue or, if it is preemptible, before the others of its priority.
type restart struct {
	*Request
	// stuck says that too few nodes fit it. It is nil until another restart needs to know.
	stuck *bool
}

// takeRestarts moves the requests that have holds to c.restarts, and gives them their slots. It returns the rest of the queue.
func (c *cluster) takeRestarts() []*Request {
	queue := make([]*Request, 0, len(c.Queue))
	for i := range c.Queue {
		r := &c.Queue[i]
		if r.Hold == nil {
			queue = append(queue, r)
			continue
		}
		c.restarts = append(c.restarts, &restart{Request: r})
	}
	slices.SortFunc(c.restarts, func(a, b *restart) int {
		return cmp.Or(compareBools(a.Spec.Preemptible, b.Spec.Preemptible), byUrgency(a.Request, b.Request))
	})
	for _, r := range c.restarts {
		c.running[r.Run] = &Running{Run: r.Run, User: r.User, Priority: r.Priority, Preemptible: r.Spec.Preemptible}
		c.yielding = c.yielding || r.Spec.Preemptible
		c.keep(r.Run, r.Hold.Allocations)
	}
	return queue
}

// decideRestarts decides on those that go before the queued runs of a priority.
func (c *cluster) decideRestarts(priority int, decisions []Decision) []Decision {
	for len(c.restarts) > 0 && !c.full() {
		r := c.restarts[0]
		if r.Spec.Preemptible && r.Priority < priority {
			break
		}
		c.restarts = c.restarts[1:]
		if c.running[r.Run].Stopping {
			continue // This plan takes its hold away, and the next has it in the queue.
		}
		c.release(r.Run, r.Hold.Allocations)
		decisions = append(decisions, c.decideRestart(r.Request))
	}
	return decisions
}

// decideRestart places a run whose hold has been released, or gives it the hold again and reserves what it lacks.
func (c *cluster) decideRestart(r *Request) Decision {
	if reason := c.overQuota(r); reason != "" {
		return Decision{Run: r.Run, Reason: reason} // Its quota was lowered, so it keeps nothing.
	}
	due := !r.NotBefore.After(c.Now)
	s := c.survey(r)
	if due && s.fitsNow() {
		return c.place(s)
	}
	if due && s.countOwn() > 0 {
		if decision, placed := c.placeOnStuckRestarts(r); placed {
			return decision
		}
		s = c.survey(r)
	}
	c.use(r)
	return c.awaitSpares(s)
}

// awaitSpares keeps a run's sound nodes, and puts it first in line for the others that it needs.
func (c *cluster) awaitSpares(s *survey) Decision {
	r := s.request
	decision := Decision{Run: r.Run, Reason: s.explain(), Reserves: true}
	own := s.countOwn()
	if decision.Reason != "" && own > 0 {
		decision.Reason += fmt.Sprintf("; it keeps %s for its restart until %s", spec.Count(own, "node"), r.Hold.Until.UTC().Format("15:04 MST"))
	}
	s.leaveOutOwn()
	c.keep(r.Run, r.Hold.Allocations)
	if s.count > 0 && len(s.usable) >= s.count {
		decision.Preempt, _ = c.preempt(s)
	}
	s.count = min(s.count, len(s.usable))
	if s.count > 0 {
		c.reserve(s)
	}
	return decision
}

// countOwn counts the nodes of the request's hold that fit it.
func (s *survey) countOwn() (count int) {
	for _, n := range s.nodes[fits] {
		if s.own[n.Name] != nil {
			count++
		}
	}
	return count
}

// leaveOutOwn narrows a survey to the nodes that the request still needs, the most suitable first.
func (s *survey) leaveOutOwn() {
	s.count -= s.countOwn()
	s.usable = slices.DeleteFunc(s.usable, func(n candidate) bool { return s.own[n.Name] != nil && n.left.covers(n.needs()) })
	slices.SortStableFunc(s.usable, s.bySuitability())
}

// placeOnStuckRestarts ends a deadlock: of runs that each keep too few nodes, the first may take those of the later ones.
func (c *cluster) placeOnStuckRestarts(r *Request) (decision Decision, placed bool) {
	var stuck []*restart
	c.keep(r.Run, r.Hold.Allocations) // The others must be judged without its nodes.
	for _, other := range c.restarts {
		if c.isStuck(other) {
			stuck = append(stuck, other)
		}
	}
	c.release(r.Run, r.Hold.Allocations)
	if len(stuck) == 0 {
		return Decision{}, false
	}
	borrowing := *r
	borrowing.Avoid = slices.Clone(r.Avoid)
	for _, other := range stuck {
		c.release(other.Run, other.Hold.Allocations)
		for _, allocation := range other.Hold.Allocations {
			borrowing.Avoid = append(borrowing.Avoid, allocation.Node) // It takes no more of them than it must.
		}
	}
	if s := c.survey(&borrowing); s.fitsNow() {
		decision = c.place(s)
	}
	for _, other := range stuck {
		c.keep(other.Run, other.Hold.Allocations)
	}
	return decision, decision.Allocations != nil
}

func (c *cluster) isStuck(r *restart) bool {
	if len(r.Hold.Allocations) == 0 {
		return false
	}
	if r.stuck == nil {
		c.release(r.Run, r.Hold.Allocations)
		r.stuck = new(!c.survey(r.Request).fitsNow())
		c.keep(r.Run, r.Hold.Allocations)
	}
	return *r.stuck
}
