package train

import (
	"math"
	"slices"
	"testing"

	"ringside/spec"
)

func TestSchedulesGiveThePublishedRates(t *testing.T) {
	const epoch = 10 // steps
	for train, want := range map[string]map[int]float64{
		"optimizer: {lr: 0.3}": {1: 0.3, 200: 0.3},
		"steps: 820, optimizer: {lr: 0.00255}, schedule: {name: warmup_linear, warmup_steps: 256, start_warmup_step: -76}": {
			1: 0.000766992, 179: 0.00254004, 180: 0.00199024, 820: 0,
		},
		"steps: 10, optimizer: {lr: 1}, schedule: {name: warmup_linear, warmup_steps: 4}":                       {1: 0, 4: 0.75, 5: 0.6, 10: 0.1},
		"steps: 10, optimizer: {lr: 1}, schedule: {name: warmup_linear, warmup_steps: 2, start_warmup_step: 3}": {1: 0, 4: 0.5, 5: 0.5},
		"steps: 10, optimizer: {lr: 1}, schedule: {name: warmup_linear}":                                        {1: 1, 6: 0.5},
		"optimizer: {lr: 0.1}, schedule: {name: warmup_cosine, warmup_epochs: 4, t_max: 320}": {
			1: 0.0025, 4 * epoch: 0.1, 4*epoch + 1: 0.0999614518, 160*epoch + 1: 0.05, 320 * epoch: 2.40955e-6,
		},
		"steps: 40, optimizer: {lr: 1}, schedule: {name: warmup_cosine, eta_min: 0.5}": {1: 1, 21: 0.75},
	} {
		s := newSchedule(newTrial(t, tinyMLP+", "+train).spec.Train, epoch)
		for step, rate := range want {
			if got := s.at(step); !(math.Abs(got-rate) <= 5e-6*rate) {
				t.Errorf("%s: step %d has %g, want %g", train, step, got, rate)
			}
		}
	}
}

func TestLossScaleHalvesAndDoublesAsColossalAIs(t *testing.T) {
	s := newScaler(&spec.Train{Precision: spec.PrecisionFP16, LossScale: &spec.LossScale{Initial: 4, Interval: 2, Hysteresis: 2, Min: 2}})
	var scales []float64
	var routine []bool
	for _, step := range "x..x.xxxx" {
		routine = append(routine, s.observe(step == 'x'))
		scales = append(scales, s.Scale)
	}
	if !slices.Equal(scales, []float64{4, 4, 8, 8, 8, 4, 4, 2, 2}) || !routine[7] || routine[8] {
		t.Errorf("the scales are %v, and the routine steps %v", scales, routine)
	}
}
