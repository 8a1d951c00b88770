package placement

import (
	"cmp"
	"slices"
)

// maxOvertaken is how often fair share may put later runs before the first in a
// user's queue. After that it goes first, so that it cannot starve.
const maxOvertaken = 16

// byTurn puts first the request that joined the queue first.
func byTurn(a, b *Request) int {
	return cmp.Or(cmp.Compare(a.QueuedAt, b.QueuedAt), cmp.Compare(a.Run, b.Run))
}

// byPriority groups requests from the highest priority down, each group oldest first.
func byPriority(queue []*Request) [][]*Request {
	sorted := slices.Clone(queue)
	slices.SortFunc(sorted, func(a, b *Request) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), byTurn(a, b)) })
	var levels [][]*Request
	start := 0
	for end := 1; end <= len(sorted); end++ {
		if end == len(sorted) || sorted[end].Priority != sorted[start].Priority {
			levels = append(levels, sorted[start:end])
			start = end
		}
	}
	return levels
}

// userQueue is one user's requests of one priority.
type userQueue struct {
	user     string
	requests []*Request
	recent   float64 // slots
}

// decideLevel takes requests of one priority in turn from the user who holds, awaits and has lately held the fewest slots.
func (c *cluster) decideLevel(level []*Request, decisions []Decision) []Decision {
	var queues []*userQueue
	byUser := map[string]*userQueue{}
	for _, r := range level {
		if byUser[r.User] == nil {
			byUser[r.User] = &userQueue{user: r.User}
			queues = append(queues, byUser[r.User])
		}
		byUser[r.User].requests = append(byUser[r.User].requests, r)
	}
	if len(queues) > 1 {
		recent := c.recentUse()
		for _, q := range queues {
			q.recent = recent.Of(q.user)
		}
	}
	usage := func(q *userQueue) float64 {
		if q.requests[0].Overtaken >= maxOvertaken {
			return -1
		}
		return float64(c.used[q.user]+c.wanted[q.user]) + q.recent
	}
	// Only a user's first waiting request counts as overtaken, and only if the cluster could ever hold it.
	hasWaiting := map[string]bool{}
	var placed []*Request
	for len(queues) > 0 && !c.full() {
		next := slices.MinFunc(queues, func(a, b *userQueue) int {
			return cmp.Or(cmp.Compare(usage(a), usage(b)), byTurn(a.requests[0], b.requests[0]))
		})
		r := next.requests[0]
		next.requests = next.requests[1:]
		if len(next.requests) == 0 {
			queues = slices.DeleteFunc(queues, func(q *userQueue) bool { return q == next })
		}
		wanted := c.wanted[r.User]
		d := c.decide(r)
		d.Overtaken = r.Overtaken
		if !hasWaiting[r.User] && c.wanted[r.User] > wanted {
			hasWaiting[r.User] = true
			for _, other := range placed {
				if byTurn(other, r) > 0 {
					d.Overtaken++
				}
			}
		}
		decisions = append(decisions, d)
		if d.Allocations != nil {
			placed = append(placed, r)
		}
	}
	return decisions
}
