package zero

import (
	"context"
	"time"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// SumInGroup replaces t with its sum over the tensor-parallel group. It may be called during a visit.
func (s *State) SumInGroup(ctx context.Context, t device.Tensor) error {
	s.inGroup = append(s.inGroup[:0], collective.Call{Kind: collective.AllReduce, Send: t.Buffer, Recv: t.Buffer, Count: t.Count(), Type: t.Type})
	return s.callInGroup(ctx)
}

// AlignGroup gives a tensor-parallel group the same bits in the reduced gradients of the tensors that are not split.
// Each of its ranks reduced them on another communicator, and a mean depends on the order of its terms. That holds even for two:
// a GPU may fuse the halving of one term with the addition, and round only the other's, which is inexact for a subnormal fp16.
func (s *State) AlignGroup(ctx context.Context) error {
	if s.Places == 1 || s.Ranks == 1 {
		return nil
	}
	s.inGroup = s.inGroup[:0]
	for i, p := range s.params {
		first, count := 0, p.Len()
		if s.Stage >= shardsOptimizer {
			first, count = s.Own(i)
		}
		if p.Split() || count == 0 {
			continue
		}
		grads := s.Part(Grads, i, first, count)
		s.inGroup = append(s.inGroup, collective.Call{Kind: collective.Broadcast, Send: grads.Buffer, Recv: grads.Buffer, Count: count, Type: grads.Type})
	}
	return s.callInGroup(ctx)
}

// callInGroup lets the device finish first, so that the rank's own computing does not count as waiting.
func (s *State) callInGroup(ctx context.Context) error {
	if err := s.device.Sync(ctx); err != nil {
		return err
	}
	began := time.Now()
	err := collective.Perform(ctx, s.mesh.Tensor, s.inGroup...)
	s.Waited += time.Since(began)
	return err
}
