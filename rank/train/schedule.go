package train

import (
	"cmp"
	"math"

	"ringside/spec"
)

// schedule gives the learning rate of each step.
type schedule struct {
	spec.Schedule
	base              float64
	steps, epochSteps int
}

func newSchedule(t *spec.Train, epochSteps int) schedule {
	s := schedule{*t.Schedule, *t.Optimizer.LR, t.Steps, epochSteps}
	s.TMax = cmp.Or(s.TMax, (t.Steps+epochSteps-1)/epochSteps)
	return s
}

// at is the rate of a step, counted from 1.
func (s schedule) at(step int) float64 {
	switch s.Name {
	case spec.ScheduleWarmupLinear: // MLPerf BERT's, whose steps count from 0 unless the warm-up is shifted
		if s.StartWarmupStep == 0 {
			step--
		}
		if warm := step - s.StartWarmupStep; warm < s.WarmupSteps {
			return s.base * float64(max(warm, 0)) / float64(max(s.WarmupSteps, 1))
		}
		return s.base * (1 - float64(step)/float64(s.steps))
	case spec.ScheduleWarmupCosine: // MindSpore's, which falls once an epoch
		if warmup := s.WarmupEpochs * s.epochSteps; step <= warmup {
			return s.base * float64(step) / float64(warmup)
		}
		epoch := (step - 1) / s.epochSteps
		return s.EtaMin + (s.base-s.EtaMin)*(1+math.Cos(math.Pi*float64(epoch)/float64(s.TMax)))/2
	}
	return s.base
}
