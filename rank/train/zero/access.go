package zero

import (
	"context"
	"slices"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/rank/train/model"
)

// Section is one of the things that a state has for each weight.
type Section int

// The sections. All but Grads are float32.
const (
	Master Section = iota
	FirstMoment
	SecondMoment
	Grads // as reduced, with the loss scale in them
)

// Sections lists the sections that are kept from step to step.
func (s *State) Sections() []Section {
	return []Section{Master, FirstMoment, SecondMoment}[:1+s.Moments()]
}

func (b *bucket) section(which Section) device.Tensor {
	u := &b.updated
	return [...]device.Tensor{device.Floats(u.Params), device.Floats(u.M), device.Floats(u.V), u.Grads}[which]
}

// Own is the run of a tensor's elements that this rank loads and saves.
func (s *State) Own(param int) (first, count int) { return s.Layout.Own(param, s.Rank) }

// Part is some of a tensor's elements. Above stage 0 they must be this rank's own.
func (s *State) Part(which Section, param, first, count int) device.Tensor {
	p := s.Layout.places[param]
	if s.Stage >= shardsOptimizer {
		first -= s.Rank * s.Layout.shards[p.bucket]
	}
	return s.buckets[p.bucket].section(which).Part(p.offset+first, count)
}

// Loaded derives the rest of the state, once every rank has written its own parts.
func (s *State) Loaded(ctx context.Context) error {
	for _, b := range s.buckets {
		b.stale = s.Stage >= shardsOptimizer
		if b.stale {
			continue
		}
		for _, which := range s.Sections() {
			whole := b.section(which)
			own := s.shardOf(whole)
			if err := s.callOn(ctx, s.mesh.Data, collective.Call{Kind: collective.AllGather, Send: own.Buffer, Recv: whole.Buffer, Count: own.Count(), Type: own.Type}); err != nil {
				return err
			}
		}
	}
	for _, b := range s.buckets {
		if b.updated.Working.Len() > 0 {
			s.device.Convert(b.updated.Working, b.section(Master), 1, false)
		}
	}
	return nil
}

// transitCount is the most elements that Fetch moves at once.
const transitCount = 1 << 18

// Fetched is a run of the elements of a tensor's part.
type Fetched struct {
	Part   model.Param
	First  int
	Values device.Tensor
}

// Fetch passes a float32 section of a tensor to take, one run after another and one part after another, from whichever
// rank holds them. All ranks call it and move in step, so none waits for long.
func (s *State) Fetch(ctx context.Context, which Section, param int, take func(Fetched) error) error {
	for place := range s.params[param].Parts() {
		part := s.params[param].Part(place)
		layout := s.Layout.holding(param, part.Len())
		lowest, highest := layout.owners(param)
		for owner := lowest; owner <= highest; owner++ {
			first, count := layout.Own(param, owner)
			for at := first; at < first+count; at += transitCount {
				values := s.transit.Part(0, min(first+count-at, transitCount))
				call := collective.Call{Kind: collective.Broadcast, Root: owner*s.Places + place, Recv: values.Buffer, Count: values.Count(), Type: device.Float32}
				if owner == s.Rank && place == s.Place {
					call.Send = s.Part(which, param, at, call.Count).Buffer
				}
				if err := s.Call(ctx, call); err != nil {
					return err
				}
				if err := take(Fetched{part, at, values}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// FetchWhole is [State.Fetch] into the host's memory. It sets dst, which may be empty, to the whole tensor's elements from first on.
func (s *State) FetchWhole(ctx context.Context, which Section, param int, dst []float32, first int) error {
	var values []float32
	return s.Fetch(ctx, which, param, func(run Fetched) error {
		from, to := run.Part.Within(first, len(dst))
		from = max(from, run.First)
		count := min(to, run.First+run.Values.Count()) - from
		if count <= 0 {
			return nil
		}
		values = slices.Grow(values[:0], count)[:count]
		if err := s.device.Download(ctx, device.BytesOf(values), run.Values.Part(from-run.First, count).Buffer); err != nil {
			return err
		}
		for i, value := range values {
			dst[run.Part.WholeIndex(from+i)-first] = value
		}
		return nil
	})
}
