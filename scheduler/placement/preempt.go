package placement

import (
	"cmp"
	"slices"
)

// searchBudget bounds the sets of runs that are tried in search of a smaller one.
const searchBudget = 20_000

// victim is a run that may be preempted, and what that would free.
type victim struct {
	*Running
	frees []freed
	// size is how much of what the request needs that is, by [Node.inSlots].
	size float64
}

type freed struct {
	node    int
	amounts amounts
}

// shortfall is what each usable node lacks, and how many nodes are still needed.
type shortfall struct {
	lacks []amounts
	nodes int
}

// evict counts what a victim holds as free.
func (s *shortfall) evict(v *victim) {
	for _, f := range v.frees {
		s.set(f.node, s.lacks[f.node].minus(f.amounts))
	}
}

// spare undoes evict.
func (s *shortfall) spare(v *victim) {
	for _, f := range v.frees {
		s.set(f.node, s.lacks[f.node].plus(f.amounts))
	}
}

func (s *shortfall) set(node int, lacks amounts) {
	if s.lacks[node].isNothing() {
		s.nodes++
	}
	s.lacks[node] = lacks
	if lacks.isNothing() {
		s.nodes--
	}
}

// preempt picks the fewest runs whose end lets a request start, and marks them as
// stopping. soon says that it needs no more than the end of runs that are stopping.
func (c *cluster) preempt(s *survey) (runs []int64, soon bool) {
	r := s.request
	if !c.yielding || len(r.Spec.HostDevices) > 0 || r.NotBefore.After(c.Now) {
		return nil, false
	}
	short, victims := c.victims(s)
	chosen, enough := greedy(short, victims)
	if !enough {
		return nil, false
	}
	budget := searchBudget
	for size := 1; size < len(chosen); size++ {
		if smaller := search(short, victims, size, &budget); smaller != nil {
			chosen = smaller
		}
	}
	for _, v := range chosen {
		v.EndsBy = earlier(v.EndsBy, c.Now.Add(v.Grace))
		v.Stopping = true
		runs = append(runs, v.Run)
	}
	return runs, true
}

// victims lists the candidates with those that have least to lose first: the lowest priority, then the newest.
func (c *cluster) victims(s *survey) (*shortfall, []*victim) {
	usable := s.usable
	c.lacks = slices.Grow(c.lacks[:0], len(usable))
	short := &shortfall{lacks: c.lacks[:len(usable)], nodes: s.count}
	var victims []*victim
	byRun := map[int64]*victim{}
	for i := range usable {
		n := &usable[i]
		needs := n.needs()
		short.lacks[i] = n.shortOf(needs)
		for _, held := range n.Held {
			switch run := c.running[held.Run]; {
			case run == nil:
			case run.Stopping:
				short.lacks[i] = short.lacks[i].minus(n.heldBy(held))
			case run.Preemptible && run.Priority < s.request.Priority:
				frees := n.heldBy(held).where(needs)
				if frees.isNothing() {
					continue
				}
				if byRun[run.Run] == nil {
					byRun[run.Run] = &victim{Running: run}
					victims = append(victims, byRun[run.Run])
				}
				byRun[run.Run].frees = append(byRun[run.Run].frees, freed{i, frees})
				byRun[run.Run].size += n.inSlots(frees)
			}
		}
		if short.lacks[i].isNothing() {
			short.nodes--
		}
	}
	slices.SortFunc(victims, func(a, b *victim) int { return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Run, a.Run)) })
	return short, victims
}

// greedy takes the largest victims until there is room, and then spares those that
// were not needed after all. It leaves short as it found it.
func greedy(short *shortfall, victims []*victim) (chosen []*victim, enough bool) {
	for _, v := range slices.SortedStableFunc(slices.Values(victims), func(a, b *victim) int { return cmp.Compare(b.size, a.size) }) {
		if short.nodes > 0 {
			short.evict(v)
			chosen = append(chosen, v)
		}
	}
	enough = short.nodes <= 0
	for i := len(chosen) - 1; i >= 0 && enough; i-- {
		short.spare(chosen[i])
		if short.nodes > 0 {
			short.evict(chosen[i])
		} else {
			chosen = slices.Delete(chosen, i, i+1)
		}
	}
	for _, v := range chosen {
		short.spare(v)
	}
	return chosen, enough
}

// search finds size victims that make room, or nil. It leaves short as it found it.
func search(short *shortfall, victims []*victim, size int, budget *int) []*victim {
	for i := 0; i+size <= len(victims) && *budget > 0; i++ {
		*budget--
		var found []*victim
		short.evict(victims[i])
		if short.nodes <= 0 {
			found = []*victim{victims[i]}
		} else if size > 1 {
			found = search(short, victims[i+1:], size-1, budget)
			if found != nil {
				found = append(found, victims[i])
			}
		}
		short.spare(victims[i])
		if found != nil {
			return found
		}
	}
	return nil
}
