package zero

import (
	"context"
	"math"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
)

// SumSquares adds the squares in this rank's shard of the reduced gradient to each tensor's total.
func (s *State) SumSquares(totals device.Buffer) {
	for _, b := range s.buckets {
		s.device.SumSquares(totals, s.ownPart(b.updated.Grads), b.own)
	}
}

// CountNonfinite adds the NaNs and infinities in this rank's shard of the reduced gradient to each tensor's count.
func (s *State) CountNonfinite(counts device.Buffer) {
	for _, b := range s.buckets {
		s.device.CountNonfinite(counts, s.ownPart(b.updated.Grads), b.own)
	}
}

// Replicated reports whether other ranks hold copies of this rank's weights.
func (s *State) Replicated() bool { return s.Ranks*s.Places > 1 && s.Stage < shardsWeights }

// Checksum adds up the checksums of the tensors from first up to end: in split those that are split, and in whole the others.
// It covers what other ranks have a copy of after a pass.
func (s *State) Checksum(whole, split device.Buffer, first, end int) {
	for first < end {
		from, isSplit := s.Layout.places[first], s.params[first].Split()
		for first < min(end, s.Layout.Ends[from.bucket]) && s.params[first].Split() == isSplit {
			first++
		}
		total := whole
		if isSplit {
			total = split
		}
		to, b := s.Layout.places[first-1], s.buckets[from.bucket]
		count := roundUp(to.offset+to.count, grain) - from.offset
		s.device.Checksum(total, b.weights.Part(from.offset, count).Buffer)
		if s.Stage < shardsOptimizer && s.Type != device.Float32 {
			s.device.Checksum(total, device.Floats(b.updated.Params).Part(from.offset, count).Buffer)
		}
	}
}

// Update takes one step of the optimizer, with the reduced gradient times gradScale.
func (s *State) Update(ctx context.Context, lr, gradScale float64) error {
	s.Updates++
	o, d := s.Optimizer, s.device
	step := device.Step{
		GradScale: float32(gradScale), LR: float32(lr), Decay: float32(*o.WeightDecay),
		Momentum: float32(o.Momentum), Decoupled: o.Name == spec.OptimizerAdamW,
	}
	if o.Name != spec.OptimizerSGD {
		beta1 := o.Betas[0]
		beta2 := o.Betas[1]
		t := float64(s.Updates)
		step.Rate1 = float32(1 - beta1)
		step.Rate2 = float32(1 - beta2)
		step.Eps = float32(*o.Eps)
		step.Unbias1 = float32(1 / (1 - math.Pow(beta1, t)))
		step.Unbias2 = float32(1 / math.Sqrt(1-math.Pow(beta2, t)))
	}
	if o.Name == spec.OptimizerLAMB {
		if err := s.lambNorms(ctx, step); err != nil {
			return err
		}
	}
	for _, b := range s.buckets {
		switch o.Name {
		case spec.OptimizerSGD:
			d.SGD(b.updated, step)
		case spec.OptimizerLAMB:
			d.LAMBApply(b.updated, step, s.norms.Buffer)
		default:
			d.Adam(b.updated, step)
		}
		b.stale = s.Stage >= shardsOptimizer
	}
	return nil
}

// lambNorms updates the moments, and takes each tensor's norms across its shards.
func (s *State) lambNorms(ctx context.Context, step device.Step) error {
	norms := s.norms.Buffer
	s.device.Zero(norms)
	for _, b := range s.buckets {
		s.device.LAMBMoments(b.updated, step, norms)
	}
	// Ranks that update copies of the same elements, as at stage 0, each count them. Adding that up keeps the ratio,
	// and gives all ranks the same bits, in whichever order their processors summed.
	return s.Call(ctx, collective.Call{Kind: collective.AllReduce, Send: norms, Recv: norms, Count: s.norms.Count(), Type: device.Float64})
}
