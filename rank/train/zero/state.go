// Package zero keeps a model's weights, gradients and optimizer state across the
// ranks of a run, sharded as far as ZeRO's stage says, and moves them as a pass needs them.
package zero

import (
	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/rank/train/model"
	"ringside/spec"
)

// The lowest ZeRO stage that shards each thing.
const (
	shardsOptimizer = 1
	shardsGrads     = 2
	shardsWeights   = 3
)

// Options shapes a [State].
type Options struct {
	Stage int
	// Rank and Ranks count the copies of the model. Each is held by a tensor-parallel group of Places ranks, of which this is number Place.
	Rank, Ranks   int
	Place, Places int
	Type          device.DType // of gradients, and of the weights that the model sees
	Passes        int          // in a step
	BucketBytes   int
	Optimizer     *spec.Optimizer
}

// State is one rank's part. It implements [model.Weights].
type State struct {
	Options
	Layout Layout
	// Bytes is the size of the weights, gradients and optimizer state that are kept from step to step.
	Bytes int
	// Updates counts the steps that were not skipped.
	Updates int
	// Tamper, if set, gets each bucket's gradients before they are checked and reduced.
	Tamper func(grads device.Tensor)

	params      []model.Param
	buckets     []*bucket
	visits      []visit
	windowBytes int
	norms       device.Tensor // LAMB's
	transit     device.Tensor // see Fetch

	device device.Device
	traffic
}

// bucket is the tensors that are gathered and reduced in one call.
type bucket struct {
	count int // with padding
	// weights and grads are the whole bucket. Where that is sharded, they are the latest window.
	weights, grads device.Tensor
	// updated is what this rank's optimizer works on: its shard or, at stage 0, everything.
	updated device.Shard
	// carry sums a step's passes in float32, where the gradients that stay whole are 16-bit.
	carry device.Tensor
	// all describes the whole bucket, and own this rank's shard.
	all, own device.Pieces
	stale    bool // other ranks have updated their shards of weights
}

// New plans the state of a model. It has no memory until [State.Reserve].
func New(m *model.Model, o Options) *State {
	limit := o.BucketBytes / o.Type.Size()
	if o.Stage >= shardsWeights {
		limit = 0
	}
	s := &State{Options: o, params: m.Params, Layout: NewLayout(m.Params, groupLayers(m.Params, limit), o.Ranks)}
	for _, shard := range s.Layout.shards {
		s.buckets = append(s.buckets, &bucket{count: shard * o.Ranks})
	}
	bucketOf := map[int]*bucket{}
	for i, p := range m.Params {
		bucketOf[p.Layer] = s.buckets[s.Layout.places[i].bucket]
	}
	s.windowBytes = pack(s.plan(m.Uses, bucketOf), o.Type)
	return s
}

// Reserve takes the state's memory from a. It may be called again, with another arena.
func (s *State) Reserve(a *arena.Arena) {
	s.Bytes = 0
	for _, b := range s.buckets {
		s.reserveBucket(b, func(kind device.DType, count int) device.Tensor {
			t := a.Take(kind, count)
			s.Bytes += t.Len()
			return t
		})
	}
	windows := a.Take(device.Uint8, s.windowBytes)
	locate := func(l *lease, kept device.Tensor, sharded bool) {
		l.memory = kept
		if sharded {
			l.memory = device.Tensor{Buffer: windows.Slice(l.offset, l.bucket.count*s.Type.Size()), Type: s.Type}
		}
	}
	for _, v := range s.visits {
		for _, l := range v.gather {
			locate(l, l.bucket.weights, s.Stage >= shardsWeights)
		}
		for _, l := range v.open {
			locate(l, l.bucket.grads, s.Stage >= shardsGrads)
		}
	}
	s.norms = a.Take(device.Float64, 2, len(s.params))
	s.transit = a.Take(device.Float32, transitCount)
}

func (s *State) reserveBucket(b *bucket, take func(device.DType, int) device.Tensor) {
	u, half := &b.updated, s.Type != device.Float32
	count, part := b.count/s.Ranks, s.shardOf
	if s.Stage < shardsOptimizer {
		count = b.count
		part = func(whole device.Tensor) device.Tensor { return whole }
	}

	var working device.Tensor
	if s.Stage < shardsWeights {
		b.weights = take(s.Type, b.count)
		working = part(b.weights)
	} else {
		working = take(s.Type, count)
	}
	u.Params = working.Buffer
	if half {
		u.Params = take(device.Float32, count).Buffer
		u.Working = working
	}

	switch {
	case s.Stage < shardsGrads:
		b.grads = take(s.Type, b.count)
		u.Grads = part(b.grads)
		if half && s.Passes > 1 {
			b.carry = take(device.Float32, b.count)
		}
	case s.Passes > 1:
		u.Grads = take(device.Float32, count)
	default:
		u.Grads = take(s.Type, count)
	}

	for _, moment := range []*device.Buffer{&u.M, &u.V}[:s.Moments()] {
		*moment = take(device.Float32, count).Buffer
	}
}

// Moments is how many numbers the optimizer keeps for each weight.
func (o Options) Moments() int {
	switch {
	case o.Optimizer.Name != spec.OptimizerSGD:
		return 2
	case o.Optimizer.Momentum != 0:
		return 1
	}
	return 0
}

func (s *State) shardOf(whole device.Tensor) device.Tensor {
	count := whole.Count() / s.Ranks
	return whole.Part(s.Rank*count, count)
}

// ownPart is this rank's shard of one of the optimizer's buffers.
func (s *State) ownPart(updated device.Tensor) device.Tensor {
	if s.Stage < shardsOptimizer {
		return s.shardOf(updated)
	}
	return updated
}

// Attach binds the state to the device whose memory it was given.
func (s *State) Attach(d device.Device) (err error) {
	s.device = d
	spares := s.Optimizer.Name == spec.OptimizerAdamW || s.Optimizer.Name == spec.OptimizerLAMB
	param := 0
	for i, b := range s.buckets {
		var all, own []device.Piece
		for ; param < s.Layout.Ends[i]; param++ {
			p := s.Layout.places[param]
			decays := !spares || len(s.params[param].Shape) > 1
			first, count := s.Layout.Own(param, s.Rank)
			all = device.AppendPieces(all, param, p.offset, p.count, decays)
			own = device.AppendPieces(own, param, p.offset+first-s.Rank*s.Layout.shards[i], count, decays)
		}
		b.all, err = device.UploadPieces(d, all)
		if err != nil {
			return err
		}
		b.own, err = device.UploadPieces(d, own)
		if err != nil {
			return err
		}
		b.updated.Pieces = b.own
		if s.Stage < shardsOptimizer {
			b.updated.Pieces = b.all
		}
	}
	return nil
}

// Connect gives the state its communicators.
func (s *State) Connect(mesh *collective.Mesh) { s.mesh = mesh }

// Value implements [model.Weights]. Below stage 3 it is also this rank's replica, as of the last pass.
func (s *State) Value(param int) device.Tensor {
	p := s.Layout.places[param]
	return s.buckets[p.bucket].weights.Part(p.offset, p.count)
}

// Grad implements [model.Weights].
func (s *State) Grad(param int) device.Tensor {
	p := s.Layout.places[param]
	return s.buckets[p.bucket].grads.Part(p.offset, p.count)
}
