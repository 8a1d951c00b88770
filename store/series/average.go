package series

import "ringside/spec"

// Average is an exponential moving average, with no bias towards its start. The zero value has seen nothing.
type Average struct {
	mean float64
	// weights is the sum of the weights of the values so far, in which the latest counts 1.
	weights float64
}

// With adds a value. Every earlier one then counts decay times what it did. A value that is not finite is left out.
func (a Average) With(value spec.Float, decay float64) Average {
	if !value.IsFinite() {
		return a
	}
	weights := a.weights*decay + 1
	latest := float64(value)
	mean := a.mean*(1-1/weights) + latest/weights
	// Rounding must not move a flat line, or carry huge values to infinity.
	mean = min(mean, max(a.mean, latest))
	mean = max(mean, min(a.mean, latest))
	return Average{mean: mean, weights: weights}
}

// Mean is the average of the values so far.
func (a Average) Mean() spec.Float { return spec.Float(a.mean) }
