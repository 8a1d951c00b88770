package zero

import (
	"slices"

	"ringside/rank/train/model"
)

// grain is the alignment of tensors and shards, in elements. For a 16-bit type that
// is the 16 bytes that tensor cores need.
const grain = 8

func roundUp(n, to int) int { return (n + to - 1) / to * to }

// Layout says where each element of a model lives. Tensors lie end to end in
// buckets, and a bucket is cut into one equal shard for each rank. The last
// shards are padded, and may be all padding. A split tensor takes the room of its
// largest part, so the ranks of a tensor-parallel group have all tensors in the same places.
type Layout struct {
	// Ends has, for each bucket, the index of the tensor after its last.
	Ends []int

	places []place // of each tensor
	shards []int   // each bucket's elements in one shard
}

type place struct{ bucket, offset, count int }

// NewLayout lays tensors out in the buckets that ends describes.
func NewLayout(params []model.Param, ends []int, ranks int) Layout {
	l := Layout{Ends: ends}
	for bucket, end := range ends {
		size := 0
		for _, p := range params[len(l.places):end] {
			l.places = append(l.places, place{bucket, size, p.Len()})
			size += roundUp(p.Part(0).Len(), grain)
		}
		l.shards = append(l.shards, roundUp(size, ranks*grain)/ranks)
	}
	return l
}

// Own is the run of a tensor's elements that lies in a rank's shard. It may be empty.
func (l Layout) Own(param, rank int) (first, count int) {
	p := l.places[param]
	shard := l.shards[p.bucket]
	first = min(max(rank*shard-p.offset, 0), p.count)
	return first, max(min((rank+1)*shard-p.offset, p.count)-first, 0)
}

// holding is the layout of a rank whose part of a tensor has count elements.
func (l Layout) holding(param, count int) Layout {
	l.places = slices.Clone(l.places)
	l.places[param].count = count
	return l
}

// owners is the run of ranks that hold a part of a tensor.
func (l Layout) owners(param int) (first, last int) {
	p := l.places[param]
	return p.offset / l.shards[p.bucket], (p.offset + p.count - 1) / l.shards[p.bucket]
}

// groupLayers groups whole layers into buckets of at most limit elements. It starts at
// the end, as the backward pass does, so that the leftover small bucket is reduced
// last, when no computation is left to overlap with it.
func groupLayers(params []model.Param, limit int) (ends []int) {
	bucket := 0
	layer := 0
	layerEnd := len(params)
	for i := len(params) - 1; i >= 0; i-- {
		layer += params[i].Part(0).Len()
		if i > 0 && params[i-1].Layer == params[i].Layer {
			continue
		}
		if ends == nil || bucket+layer > limit {
			ends = append([]int{layerEnd}, ends...)
			bucket = 0
		}
		bucket += layer
		layer = 0
		layerEnd = i
	}
	return ends
}
