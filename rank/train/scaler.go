package train

import (
	"ringside/rank/train/checkpoint"
	"ringside/spec"
)

// maxLossScale is where doubling stops, as in ColossalAI.
const maxLossScale = 1 << 32

// scaler is ColossalAI's dynamic loss scaling. Without fp16 its scale stays 1.
type scaler struct {
	spec *spec.LossScale
	checkpoint.Scaling
}

func newScaler(t *spec.Train) scaler {
	if t.Precision != spec.PrecisionFP16 {
		return scaler{Scaling: checkpoint.Scaling{Scale: 1}}
	}
	return scaler{t.LossScale, checkpoint.Scaling{Scale: t.LossScale.Initial}}
}

// observe records a step's outcome, and reports whether it was an overflow that a lower scale may fix.
func (s *scaler) observe(overflowed bool) (routine bool) {
	switch {
	case s.spec == nil:
		return false
	case !overflowed:
		s.Clean++
		if s.Clean >= s.spec.Interval {
			s.Scaling = checkpoint.Scaling{Scale: max(s.Scale, min(2*s.Scale, maxLossScale))}
		}
		return false
	}
	routine = s.Scale > s.spec.Min
	s.Clean = 0
	s.Overflows++
	if s.Overflows >= s.spec.Hysteresis {
		s.Scaling = checkpoint.Scaling{Scale: max(s.Scale/2, s.spec.Min)}
	}
	return routine
}
