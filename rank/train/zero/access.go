package zero

import (
	"context"

	"ringside/rank/collective"
	"ringside/rank/device"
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
			if err := s.Call(ctx, collective.Call{Kind: collective.AllGather, Send: own.Buffer, Recv: whole.Buffer, Count: own.Count(), Type: own.Type}); err != nil {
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

// Fetch passes a tensor's master weights to take, one range after another, from whichever
// rank holds them. All ranks call it and move in step, so none waits for long.
func (s *State) Fetch(ctx context.Context, param int, take func(device.Buffer) error) error {
	lowest, highest := s.Layout.owners(param)
	for owner := lowest; owner <= highest; owner++ {
		first, count := s.Layout.Own(param, owner)
		for at := first; at < first+count; at += transitCount {
			n := min(first+count-at, transitCount)
			call := collective.Call{Kind: collective.Broadcast, Root: owner, Recv: s.transit.Part(0, n).Buffer, Count: n, Type: device.Float32}
			if owner == s.Rank {
				call.Send = s.Part(Master, param, at, n).Buffer
			}
			if err := s.Call(ctx, call); err != nil {
				return err
			}
			if err := take(call.Recv); err != nil {
				return err
			}
		}
	}
	return nil
}
