package placement

import (
	"cmp"
	"slices"
)

// maxOvertaken is how often fair share may put later runs before the first in a
// user's line. After that it goes first, so that it cannot starve.
const maxOvertaken = 16

// byPriority groups requests from the highest priority down, each group oldest first.
func byPriority(queue []Request) [][]*Request {
	sorted := make([]*Request, len(queue))
	for i := range queue {
		sorted[i] = &queue[i]
	}
	slices.SortFunc(sorted, func(a, b *Request) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Run, b.Run)) })
	var levels [][]*Request
	for start, i := 0, 1; i <= len(sorted); i++ {
		if i == len(sorted) || sorted[i].Priority != sorted[start].Priority {
			levels, start = append(levels, sorted[start:i]), i
		}
	}
	return levels
}

// line is one user's requests of one priority.
type line struct {
	user     string
	requests []*Request
}

// decideLevel takes requests of one priority in turn from the user who holds and awaits the fewest slots.
func (c *cluster) decideLevel(level []*Request, decisions []Decision) []Decision {
	var lines []*line
	byUser := map[string]*line{}
	for _, r := range level {
		if byUser[r.User] == nil {
			byUser[r.User] = &line{user: r.User}
			lines = append(lines, byUser[r.User])
		}
		byUser[r.User].requests = append(byUser[r.User].requests, r)
	}
	standing := func(l *line) int {
		if l.requests[0].Overtaken >= maxOvertaken {
			return -1
		}
		return c.used[l.user] + c.wanted[l.user]
	}
	// Each user's first request that waits for its turn, and not for what no turn would give it.
	first := map[string]int{}
	var placed []int64
	for len(lines) > 0 && (c.MaxPlaced == 0 || c.placed < c.MaxPlaced) {
		next := slices.MinFunc(lines, func(a, b *line) int {
			return cmp.Or(cmp.Compare(standing(a), standing(b)), cmp.Compare(a.requests[0].Run, b.requests[0].Run))
		})
		r := next.requests[0]
		if next.requests = next.requests[1:]; len(next.requests) == 0 {
			lines = slices.DeleteFunc(lines, func(l *line) bool { return l == next })
		}
		wanted := c.wanted[r.User]
		d := c.decide(r)
		d.Overtaken = r.Overtaken
		if _, has := first[r.User]; !has && c.wanted[r.User] > wanted {
			first[r.User] = len(decisions)
			for _, run := range placed {
				if run > r.Run {
					d.Overtaken++
				}
			}
		}
		if decisions = append(decisions, d); d.Allocations != nil {
			placed = append(placed, r.Run)
		}
	}
	return decisions
}
