package placement

import (
	"cmp"
	"slices"
)

// maxOvertaken is how often fair share may put later runs before the first in a
// user's queue. After that it goes first, so that it cannot starve.
const maxOvertaken = 16

// byPriority groups requests from the highest priority down, each group oldest first.
func byPriority(queue []Request) [][]*Request {
	sorted := make([]*Request, len(queue))
	for i := range queue {
		sorted[i] = &queue[i]
	}
	slices.SortFunc(sorted, func(a, b *Request) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Run, b.Run)) })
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
}

// decideLevel takes requests of one priority in turn from the user who holds and awaits the fewest slots.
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
	usage := func(q *userQueue) int {
		if q.requests[0].Overtaken >= maxOvertaken {
			return -1
		}
		return c.used[q.user] + c.wanted[q.user]
	}
	// Only a user's first waiting request counts as overtaken, and only if the cluster could ever hold it.
	hasWaiting := map[string]bool{}
	var placed []int64
	for len(queues) > 0 && (c.MaxPlaced == 0 || c.placed < c.MaxPlaced) {
		next := slices.MinFunc(queues, func(a, b *userQueue) int {
			return cmp.Or(cmp.Compare(usage(a), usage(b)), cmp.Compare(a.requests[0].Run, b.requests[0].Run))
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
			for _, run := range placed {
				if run > r.Run {
					d.Overtaken++
				}
			}
		}
		decisions = append(decisions, d)
		if d.Allocations != nil {
			placed = append(placed, r.Run)
		}
	}
	return decisions
}
