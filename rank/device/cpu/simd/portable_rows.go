package simd

import (
	"math"
	"slices"

	"ringside/rank/device"
)

// Curve is a function's value and slope at x.
type Curve func(x float64) (y, slope float64)

// Apply sets y to f(x + bias).
func (f Curve) Apply(y, x, bias []float32) {
	for i := range y {
		value, _ := f(float64(x[i] + bias[i]))
		y[i] = float32(value)
	}
}

// Grad multiplies dy by f′(x + bias).
func (f Curve) Grad(dy, x, bias []float32) {
	for i := range dy {
		_, slope := f(float64(x[i] + bias[i]))
		dy[i] *= float32(slope)
	}
}

func gelu(x float64) (y, slope float64) {
	below := (1 + math.Erf(x/math.Sqrt2)) / 2
	return x * below, below + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi)
}

func geluTanh(x float64) (y, slope float64) {
	const outer, cubic = math.Sqrt2 / math.SqrtPi, 0.044715
	t := math.Tanh(outer * (x + cubic*x*x*x))
	return x * (1 + t) / 2, (1+t)/2 + x*(1-t*t)*outer*(1+3*cubic*x*x)/2
}

var portableRows = Rows{
	GELU: Curve(gelu).Apply, GELUGrad: Curve(gelu).Grad, GELUTanh: Curve(geluTanh).Apply, GELUTanhGrad: Curve(geluTanh).Grad,
	Max: slices.Max[[]float32],
	Drop: func(x []float32, first, high, threshold uint32, boost float32) {
		drop := device.Dropout{Key: uint64(high)<<32 | uint64(first)}
		for i := range x {
			x[i] *= boost
			if drop.Hash(i) < threshold {
				x[i] *= 0 // a NaN stays
			}
		}
	},
	Exp: func(x []float32, top, scale float32) (sum float64) {
		for i, v := range x {
			e := math.Exp(float64(scale * (v - top)))
			x[i] = float32(e)
			sum += e
		}
		return sum
	},
	Sum: func(x []float32) float32 {
		var sum float64
		for _, v := range x {
			sum += float64(v)
		}
		return float32(sum)
	},
	Dot: func(x, y []float32) (sum float32) {
		for i, v := range x {
			sum += v * y[i]
		}
		return sum
	},
	SoftmaxGrad: func(dy, y []float32, scale, along float32) {
		for i := range dy {
			dy[i] = scale * y[i] * (dy[i] - along)
		}
	},
	Centre: func(y, x []float32, mean float32) float32 {
		var squares float64
		for i := range y {
			y[i] = x[i] - mean
			squares += float64(y[i] * y[i])
		}
		return float32(squares)
	},
	Affine: func(y, gain, bias []float32, scale float32) {
		for i := range y {
			y[i] = y[i]*scale*gain[i] + bias[i]
		}
	},
	NormSums: func(gains, biases, dy, x, gain []float32, mean, scale float32) (sum, along float32) {
		for i := range gains {
			d, unit := dy[i], (x[i]-mean)*scale
			gains[i] += d * unit
			biases[i] += d
			sum += d * gain[i]
			along += d * gain[i] * unit
		}
		return sum, along
	},
	NormGrad: func(dx, dy, x, gain []float32, mean, scale, sum, along float32) {
		for i := range dx {
			dx[i] = scale * (dy[i]*gain[i] - sum - (x[i]-mean)*scale*along)
		}
	},
	Checksum: func(x []uint32) (sum uint64) {
		for i, word := range x {
			sum += uint64(word) * uint64(uint32(2*i+1))
		}
		return sum
	},
}

var portableColumns = Columns{
	Moments: func(x []float32, sums, squares []float64) {
		for i, v := range x {
			sums[i] += float64(v)
			squares[i] += float64(v) * float64(v)
		}
	},
	Standardise: func(y, x, mean, factor, bias, residual []float32, floor float32) {
		for i := range y {
			y[i] = max(floor, (x[i]-mean[i])*factor[i]+bias[i]+residual[i])
		}
	},
	Gate: func(dy, y []float32) {
		for i := range dy {
			if y[i] == 0 {
				dy[i] = 0
			}
		}
	},
	Covary: func(sums, alongs, dy, x, mean []float32) {
		for i := range sums {
			sums[i] += dy[i]
			alongs[i] += dy[i] * (x[i] - mean[i])
		}
	},
	StandardiseGrad: func(dx, dy, x, mean, factor, sum, along []float32) {
		for i := range dx {
			dx[i] = factor[i] * (dy[i] - sum[i] - (x[i]-mean[i])*along[i])
		}
	},
	Greater: func(top, picks, x []float32, pick float32) {
		for i := range top {
			if x[i] > top[i] || math.IsNaN(float64(x[i])) {
				top[i] = x[i]
				picks[i] = pick
			}
		}
	},
}
