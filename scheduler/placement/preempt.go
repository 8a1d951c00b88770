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
}

type freed struct{ node, slots int }

// shortfall is how many slots each usable node lacks, and how many nodes are still needed.
type shortfall struct {
	slots []int
	nodes int
}

// evict counts a victim's slots as free, and spare undoes that.
func (s *shortfall) evict(v *victim) { s.apply(v, 1) }
func (s *shortfall) spare(v *victim) { s.apply(v, -1) }

func (s *shortfall) apply(v *victim, sign int) {
	for _, f := range v.frees {
		fitted := s.slots[f.node] <= 0
		s.slots[f.node] -= sign * f.slots
		if fits := s.slots[f.node] <= 0; fits != fitted {
			s.nodes -= sign
		}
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
		if end := c.Now.Add(v.Grace); v.EndsBy.IsZero() || end.Before(v.EndsBy) {
			v.EndsBy = end
		}
		v.Stopping = true
		runs = append(runs, v.Run)
	}
	return runs, true
}

// victims lists the candidates with those that have least to lose first: the lowest priority, then the newest.
func (c *cluster) victims(s *survey) (*shortfall, []*victim) {
	usable := s.usable
	short := &shortfall{slots: make([]int, len(usable)), nodes: s.request.Spec.Nodes}
	var victims []*victim
	byRun := map[int64]*victim{}
	for i, n := range usable {
		short.slots[i] = n.need + n.promised - len(n.free)
		for _, held := range n.Held {
			switch run := c.running[held.Run]; {
			case run == nil:
			case run.Stopping:
				short.slots[i] -= held.Slots
			case run.Preemptible && run.Priority < s.request.Priority:
				if byRun[run.Run] == nil {
					byRun[run.Run] = &victim{Running: run}
					victims = append(victims, byRun[run.Run])
				}
				byRun[run.Run].frees = append(byRun[run.Run].frees, freed{i, held.Slots})
			}
		}
		if short.slots[i] <= 0 {
			short.nodes--
		}
	}
	slices.SortFunc(victims, func(a, b *victim) int { return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Run, a.Run)) })
	return short, victims
}

// greedy takes the largest victims until there is room, and then spares those that
// were not needed after all. It leaves short as it found it.
func greedy(short *shortfall, victims []*victim) (chosen []*victim, enough bool) {
	size := func(v *victim) (slots int) {
		for _, f := range v.frees {
			slots += f.slots
		}
		return slots
	}
	for _, v := range slices.SortedStableFunc(slices.Values(victims), func(a, b *victim) int { return cmp.Compare(size(b), size(a)) }) {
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
