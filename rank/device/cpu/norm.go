package cpu

import (
	"math"

	"ringside/rank/device"
	"ringside/rank/device/cpu/simd"
)

// halves splits a buffer of statistics into its two kinds.
func halves(b device.Buffer) (first, second []float32) {
	all := floats(b)
	return all[:len(all)/2], all[len(all)/2:]
}

func inverseDeviation(variance float64, eps float32) float32 {
	return float32(1 / math.Sqrt(variance+float64(eps)))
}

func (k *kernels) LayerNorm(y, x device.Matrix, n device.Norm) {
	defer k.done()
	xs := k.read(x.Tensor)
	gain := k.read(n.Gain)
	bias := k.read(n.Bias)
	ys := k.set(y.Tensor)
	means, scales := halves(n.Stats)
	for i := range x.Rows {
		in, out := row(xs, x, i), row(ys, y, i)
		means[i] = k.loops.Sum(in) / float32(x.Cols)
		scales[i] = inverseDeviation(float64(k.loops.Centre(out, in, means[i]))/float64(x.Cols), n.Eps)
		k.loops.Affine(out, gain, bias, scales[i])
	}
}

func (k *kernels) LayerNormGrad(dx, dy, x device.Matrix, n device.Norm, dGain, dBias device.Tensor) {
	defer k.done()
	xs := k.read(x.Tensor)
	dys := k.read(dy.Tensor)
	gain := k.read(n.Gain)
	dxs := k.set(dx.Tensor)
	gains, biases := k.zeros(x.Cols), k.zeros(x.Cols)
	means, scales := halves(n.Stats)
	for i := range x.Rows {
		in, d := row(xs, x, i), row(dys, dy, i)
		sum, along := k.loops.NormSums(gains, biases, d, in, gain, means[i], scales[i])
		k.loops.NormGrad(row(dxs, dx, i), d, in, gain, means[i], scales[i], sum/float32(x.Cols), along/float32(x.Cols))
	}
	k.add(k.change(dGain), gains)
	k.add(k.change(dBias), biases)
}

// columnStats sets n.Stats from the batch, and moves n.Running.
func (k *kernels) columnStats(xs []float32, x device.Matrix, n device.BatchNorm) {
	room := func() []float64 {
		return device.View[float64](device.BytesOf(k.zeros(2 * roundUp(x.Cols, simd.Lanes))))
	}
	sums := room()
	squares := room()
	rows := float64(x.Rows)
	for i := range x.Rows {
		k.loops.Moments(row(xs, x, i), sums, squares)
	}
	means, scales := halves(n.Stats)
	runningMean, runningVariance := halves(n.Running)
	for j := range x.Cols {
		mean := sums[j] / rows
		variance := max(squares[j]/rows-mean*mean, 0)
		means[j] = float32(mean)
		scales[j] = inverseDeviation(variance, n.Eps)
		if n.Momentum != 0 {
			runningMean[j] += n.Momentum * (float32(mean) - runningMean[j])
			runningVariance[j] += n.Momentum * (float32(variance*rows/max(rows-1, 1)) - runningVariance[j])
		}
	}
}

// factors is each column's gain times its scale.
func (k *kernels) factors(gain device.Tensor, scales []float32) []float32 {
	factors := k.borrow(len(scales))
	for j, g := range k.read(gain) {
		factors[j] = g * scales[j]
	}
	return factors
}

func (k *kernels) BatchNorm(y, x device.Matrix, residual device.Tensor, n device.BatchNorm) {
	defer k.done()
	xs := k.read(x.Tensor)
	residuals := k.read(residual)
	bias := k.read(n.Bias)
	ys := k.set(y.Tensor)
	means, scales := halves(n.Stats)
	if n.Frozen {
		runningMean, runningVariance := halves(n.Running)
		for j, variance := range runningVariance {
			means[j] = runningMean[j]
			scales[j] = inverseDeviation(float64(variance), n.Eps)
		}
	} else {
		k.columnStats(xs, x, n)
	}
	factors := k.factors(n.Gain, scales)
	added := k.zeros(x.Cols)
	floor := float32(math.Inf(-1))
	if n.ReLU {
		floor = 0
	}
	for i := range x.Rows {
		if residuals != nil {
			added = row(residuals, x, i)
		}
		k.loops.Standardise(row(ys, y, i), row(xs, x, i), means, factors, bias, added, floor)
	}
}

func (k *kernels) BatchNormGrad(dx, dy, x, y device.Matrix, n device.BatchNorm, dGain, dBias device.Tensor) {
	defer k.done()
	xs := k.read(x.Tensor)
	dys := k.change(dy.Tensor)
	dxs := k.set(dx.Tensor)
	if n.ReLU {
		k.loops.Gate(dys, k.read(y.Tensor))
	}
	sums, alongs := k.zeros(x.Cols), k.zeros(x.Cols)
	means, scales := halves(n.Stats)
	for i := range x.Rows {
		k.loops.Covary(sums, alongs, row(dys, dy, i), row(xs, x, i), means)
	}
	gains, biases := k.change(dGain), k.change(dBias)
	for j, scale := range scales {
		gains[j] += alongs[j] * scale
		biases[j] += sums[j]
		sums[j] /= float32(x.Rows)
		alongs[j] = alongs[j] * scale * scale / float32(x.Rows)
	}
	factors := k.factors(n.Gain, scales)
	for i := range x.Rows {
		k.loops.StandardiseGrad(row(dxs, dx, i), row(dys, dy, i), row(xs, x, i), means, factors, sums, alongs)
	}
}
