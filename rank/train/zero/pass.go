package zero

import (
	"context"
	"time"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// traffic holds a state's collective calls. Each starts one visit before it is needed,
// so that an asynchronous back end overlaps it with that visit's computation.
type traffic struct {
	mesh *collective.Mesh
	// Waited sums the time that the rank spent on calls, beyond its own computing.
	Waited time.Duration

	calls    []collective.Call // to be started
	started  bool              // some calls have not been waited for
	blocking bool              // the next visit needs one of those, or its memory
	arriving []*lease          // gradients that are still to be added to the step's
	inGroup  []collective.Call // to be made in the tensor-parallel group
}

// Pass says which of a step's passes is under way.
type Pass struct {
	Index int
	// Nonfinite has a float64 for each tensor, to which the rank's own NaNs and infinities
	// are added. They are counted before the reduction spreads them. It is optional.
	Nonfinite device.Buffer
}

// Enter prepares a visit. Visits come in order, and may stop after the forward ones.
func (s *State) Enter(ctx context.Context, pass Pass, v int) error {
	if v == 0 {
		s.gather(0)
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	if s.blocking {
		if err := s.wait(ctx, pass); err != nil {
			return err
		}
	}
	if v+1 < len(s.visits) {
		s.gather(v + 1)
	}
	if v > 0 {
		s.reduce(pass, v-1)
	}
	if err := s.start(ctx); err != nil {
		return err
	}
	for _, l := range s.visits[v].gather {
		l.bucket.weights = l.memory
	}
	for _, l := range s.visits[v].open {
		b := l.bucket
		b.grads = l.memory
		if pass.Index == 0 || s.Stage >= shardsGrads || b.carry.Len() > 0 {
			s.device.Zero(b.grads.Buffer)
		}
	}
	return nil
}

// Finish follows a pass's last visit. After a step's last pass, the gradients are the mean over the ranks.
func (s *State) Finish(ctx context.Context, pass Pass) error {
	s.reduce(pass, len(s.visits)-1)
	if err := s.start(ctx); err != nil || !s.started {
		return err
	}
	if err := s.device.Sync(ctx); err != nil {
		return err
	}
	computed := time.Now()
	err := s.wait(ctx, pass)
	s.Waited += time.Since(computed)
	return err
}

func (s *State) gather(v int) {
	for _, l := range s.visits[v].gather {
		b := l.bucket
		if !b.stale {
			continue
		}
		shard := b.updated.Working
		if shard.Len() == 0 {
			shard = device.Floats(b.updated.Params)
		}
		s.calls = append(s.calls, collective.Call{Kind: collective.AllGather, Send: shard.Buffer, Recv: l.memory.Buffer, Count: shard.Count(), Type: s.Type})
		b.stale = s.Stage >= shardsWeights
		s.blocking = true
	}
}

func (s *State) reduce(pass Pass, v int) {
	for _, l := range s.visits[v].close {
		b, last := l.bucket, pass.Index == s.Passes-1
		if b.carry.Len() > 0 {
			s.device.Convert(b.carry, l.memory, 1, pass.Index > 0)
			if last {
				s.device.Convert(l.memory, b.carry, 1, false)
			}
		}
		if !last && s.Stage < shardsGrads {
			continue
		}
		if s.Tamper != nil {
			s.Tamper(l.memory)
		}
		if pass.Nonfinite.Len() > 0 {
			s.device.CountNonfinite(pass.Nonfinite, l.memory, b.all)
		}
		result := b.updated.Grads
		if s.Stage >= shardsGrads && s.Passes > 1 {
			result = s.shardOf(l.memory)
			s.arriving = append(s.arriving, l)
		}
		call := collective.Call{Kind: collective.ReduceScatter, Send: l.memory.Buffer, Recv: result.Buffer, Count: result.Count(), Type: s.Type, Op: collective.Avg}
		if s.Stage < shardsOptimizer {
			call.Kind = collective.AllReduce
		}
		s.calls = append(s.calls, call)
		s.blocking = s.blocking || s.Stage >= shardsGrads
	}
}

type starter interface {
	Start(ctx context.Context, calls ...collective.Call) error
}

func (t *traffic) start(ctx context.Context) error { return t.startOn(ctx, t.mesh.Data) }

func (t *traffic) startOn(ctx context.Context, ranks starter) error {
	if len(t.calls) == 0 {
		return nil
	}
	began := time.Now()
	err := ranks.Start(ctx, t.calls...)
	t.Waited += time.Since(began)
	t.calls = t.calls[:0]
	t.started = true
	return err
}

// wait waits for the started calls. The device stays busy, since the host has queued a visit after starting them.
func (s *State) wait(ctx context.Context, pass Pass) error {
	if err := s.mesh.Data.Wait(ctx); err != nil {
		return err
	}
	for _, l := range s.arriving {
		s.device.Convert(l.bucket.updated.Grads, s.shardOf(l.memory), 1, pass.Index > 0)
	}
	s.started = false
	s.blocking = false
	s.arriving = s.arriving[:0]
	return nil
}

// Call makes calls among all ranks of the run, between passes, and waits for them.
func (s *State) Call(ctx context.Context, calls ...collective.Call) error {
	return s.callOn(ctx, s.mesh, calls...)
}

func (s *State) callOn(ctx context.Context, ranks starter, calls ...collective.Call) error {
	s.calls = append(s.calls, calls...)
	if err := s.startOn(ctx, ranks); err != nil {
		return err
	}
	return s.wait(ctx, Pass{})
}
