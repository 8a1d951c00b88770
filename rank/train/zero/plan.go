package zero

import (
	"cmp"
	"slices"

	"ringside/rank/device"
	"ringside/rank/train/arena"
)

// A pass over a model of n stages is 2n visits: one to each stage on the way forward, and
// one on the way back. The visits, and so all data movement, are known in advance.

// visit lists the data movement around one visit to a stage.
type visit struct {
	gather []*lease // weights that it needs and the one before did not
	open   []*lease // gradients that it is the first to add to
	close  []*lease // gradients that are complete after it
}

// lease is a bucket's weights or gradients in one piece, for a run of visits.
type lease struct {
	bucket *bucket
	// The memory is in use from the visit during which it is filled, to the one during which it is sent.
	from, to int
	offset   int           // among the windows
	memory   device.Tensor // the bucket's own, or a window
}

// plan fills in s.visits, and returns the leases that need a window.
func (s *State) plan(uses [][]int, bucketOf map[int]*bucket) (windows []*lease) {
	stages := len(uses)
	s.visits = make([]visit, 2*stages)
	weights, grads := map[*bucket]*lease{}, map[*bucket]*lease{}
	for v := range s.visits {
		for _, layer := range uses[min(v, 2*stages-1-v)] {
			b := bucketOf[layer]
			if l := weights[b]; l == nil || l.to < v-1 {
				weights[b] = &lease{bucket: b, from: v - 1}
				s.visits[v].gather = append(s.visits[v].gather, weights[b])
			}
			weights[b].to = v
			if v < stages {
				continue
			}
			if grads[b] == nil {
				grads[b] = &lease{bucket: b, from: v}
				s.visits[v].open = append(s.visits[v].open, grads[b])
			}
			grads[b].to = v + 1
		}
	}
	for _, v := range s.visits {
		for _, l := range v.open {
			s.visits[l.to-1].close = append(s.visits[l.to-1].close, l)
		}
		if s.Stage >= shardsWeights {
			windows = append(windows, v.gather...)
		}
		if s.Stage >= shardsGrads {
			windows = append(windows, v.open...)
		}
	}
	return windows
}

// pack gives each window, largest first, the lowest offset at which it overlaps no
// other window that is in use at the same time. It returns the total bytes.
func pack(windows []*lease, kind device.DType) (total int) {
	size := func(l *lease) int { return arena.Align(l.bucket.count * kind.Size()) }
	slices.SortStableFunc(windows, func(a, b *lease) int { return cmp.Compare(size(b), size(a)) })
	var placed []*lease // by offset
	for _, l := range windows {
		for _, other := range placed {
			if other.from <= l.to && l.from <= other.to && other.offset < l.offset+size(l) {
				l.offset = max(l.offset, other.offset+size(other))
			}
		}
		at, _ := slices.BinarySearchFunc(placed, l.offset, func(p *lease, offset int) int { return cmp.Compare(p.offset, offset) })
		placed = slices.Insert(placed, at, l)
		total = max(total, l.offset+size(l))
	}
	return total
}
