package zero

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/rank/train/model"
	"ringside/spec"
)

// drawModel makes layers of odd sizes, which stages use in any order and as often as they like.
func drawModel(t *rapid.T) *model.Model {
	m, layers := &model.Model{}, rapid.IntRange(1, 6).Draw(t, "layers")
	for layer := range layers {
		for _, count := range rapid.SliceOfN(rapid.IntRange(1, 300), 1, 3).Draw(t, "counts") {
			m.Params = append(m.Params, model.Param{Shape: []int{count}, Layer: layer})
		}
		again := rapid.SliceOfNDistinct(rapid.IntRange(0, layers-1), 0, min(2, layers), rapid.ID).Draw(t, "again")
		m.Uses = append(m.Uses, []int{layer}, again)
	}
	return m
}

func TestEveryElementHasExactlyOneOwner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t)
		ranks := rapid.IntRange(1, 70).Draw(t, "ranks")
		limit := rapid.IntRange(0, 900).Draw(t, "limit")
		l := NewLayout(m.Params, groupLayers(m.Params, limit), ranks)
		for i, p := range m.Params {
			next := 0
			lowest, highest := l.owners(i)
			for rank := range ranks {
				first, count := l.Own(i, rank)
				if (count > 0) != (lowest <= rank && rank <= highest) || count > 0 && first != next {
					t.Fatalf("rank %d owns %d from %d of tensor %d, whose owners are %d to %d", rank, count, first, i, lowest, highest)
				}
				next += count
			}
			if next != p.Len() {
				t.Fatalf("%d of tensor %d's %d elements are owned", next, i, p.Len())
			}
		}
		start := 0
		for _, end := range l.Ends {
			size := 0
			for _, p := range m.Params[start:end] {
				size += p.Len()
			}
			if end < len(m.Params) && m.Params[end].Layer == m.Params[end-1].Layer || size > limit && m.Params[start].Layer != m.Params[end-1].Layer {
				t.Fatalf("the buckets %v split a layer, or join some past %d elements", l.Ends, limit)
			}
			start = end
		}
	})
}

func TestWindowsInUseTogetherNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t)
		s := New(m, Options{Stage: 3, Ranks: rapid.IntRange(1, 5).Draw(t, "ranks"), Type: device.Float16, Passes: 1, Optimizer: &spec.Optimizer{}})
		s.Reserve(new(arena.Arena))
		if len(s.visits) != 2*len(m.Uses) {
			t.Fatalf("got %d visits, want two to each of %d stages", len(s.visits), len(m.Uses))
		}
		var leases []*lease
		for v, visit := range s.visits {
			leases = slices.Concat(leases, visit.gather, visit.open)
			for _, layer := range m.Uses[min(v, len(s.visits)-1-v)] {
				held := 0
				for _, l := range leases {
					if l.bucket == s.buckets[layer] && l.to >= v {
						held++
					}
				}
				if want := 1 + v/len(m.Uses); held < want {
					t.Fatalf("visit %d has %d of the %d windows that layer %d needs", v, held, want, layer)
				}
			}
		}
		for i, a := range leases {
			for _, b := range leases[:i] {
				if a.from <= b.to && b.from <= a.to && a.offset < b.offset+b.memory.Len() && b.offset < a.offset+a.memory.Len() {
					t.Fatalf("%+v overlaps %+v", a, b)
				}
			}
		}
	})
}
