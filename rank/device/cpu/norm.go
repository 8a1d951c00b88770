package cpu

import (
	"math"

	"ringside/rank/device"
)

// moments gives the mean and the biased variance of n elements, stride apart.
func moments(x []float32, n, stride int) (mean, variance float64) {
	for i := range n {
		mean += float64(x[i*stride])
	}
	mean /= float64(n)
	for i := range n {
		d := float64(x[i*stride]) - mean
		variance += d * d
	}
	return mean, variance / float64(n)
}

// halves splits a buffer of statistics into its two kinds.
func halves(b device.Buffer) (first, second []float32) {
	all := floats(b)
	return all[:len(all)/2], all[len(all)/2:]
}

func (k *kernels) LayerNorm(y, x device.Matrix, n device.Norm) {
	defer k.done()
	xs, gain, bias, ys := k.read(x.Tensor), k.read(n.Gain), k.read(n.Bias), k.set(y.Tensor)
	means, scales := halves(n.Stats)
	for i := range x.Rows {
		in, out := row(xs, x, i), row(ys, y, i)
		mean, variance := moments(in, x.Cols, 1)
		means[i], scales[i] = float32(mean), float32(1/math.Sqrt(variance+float64(n.Eps)))
		for j, v := range in {
			out[j] = (v-means[i])*scales[i]*gain[j] + bias[j]
		}
	}
}

func (k *kernels) LayerNormGrad(dx, dy, x device.Matrix, n device.Norm, dGain, dBias device.Tensor) {
	defer k.done()
	xs, dys, gain, dxs := k.read(x.Tensor), k.read(dy.Tensor), k.read(n.Gain), k.set(dx.Tensor)
	gains, biases := k.zeros(x.Cols), k.zeros(x.Cols)
	means, scales := halves(n.Stats)
	for i := range x.Rows {
		in, d, out := row(xs, x, i), row(dys, dy, i), row(dxs, dx, i)
		var sum, along float32
		for j, v := range in {
			unit := (v - means[i]) * scales[i]
			gains[j] += d[j] * unit
			biases[j] += d[j]
			sum += d[j] * gain[j]
			along += d[j] * gain[j] * unit
		}
		for j, v := range in {
			out[j] = scales[i] * (d[j]*gain[j] - (sum+(v-means[i])*scales[i]*along)/float32(x.Cols))
		}
	}
	add(k.change(dGain), gains)
	add(k.change(dBias), biases)
}

func (k *kernels) BatchNorm(y, x device.Matrix, residual device.Tensor, n device.BatchNorm) {
	defer k.done()
	xs, residuals, gain, bias, ys := k.read(x.Tensor), k.read(residual), k.read(n.Gain), k.read(n.Bias), k.set(y.Tensor)
	means, scales := halves(n.Stats)
	runningMean, runningVariance := halves(n.Running)
	for j := range x.Cols {
		mean, variance := float64(runningMean[j]), float64(runningVariance[j])
		if !n.Frozen {
			mean, variance = moments(xs[j:], x.Rows, x.Cols)
		}
		if !n.Frozen && n.Momentum != 0 {
			runningMean[j] += n.Momentum * (float32(mean) - runningMean[j])
			runningVariance[j] += n.Momentum * (float32(variance*float64(x.Rows)/float64(max(x.Rows-1, 1))) - runningVariance[j])
		}
		means[j], scales[j] = float32(mean), float32(1/math.Sqrt(variance+float64(n.Eps)))
	}
	for i := range x.Rows {
		for j, v := range row(xs, x, i) {
			v = (v-means[j])*scales[j]*gain[j] + bias[j]
			if residuals != nil {
				v += residuals[i*x.Cols+j]
			}
			if n.ReLU {
				v = max(v, 0)
			}
			ys[i*x.Cols+j] = v
		}
	}
}

func (k *kernels) BatchNormGrad(dx, dy, x, y device.Matrix, n device.BatchNorm, dGain, dBias device.Tensor) {
	defer k.done()
	xs, dys, gain, dxs := k.read(x.Tensor), k.change(dy.Tensor), k.read(n.Gain), k.set(dx.Tensor)
	if n.ReLU {
		for i, v := range k.read(y.Tensor) {
			if v == 0 {
				dys[i] = 0
			}
		}
	}
	gains, biases := k.zeros(x.Cols), k.zeros(x.Cols)
	means, scales := halves(n.Stats)
	for i := range x.Rows {
		for j, d := range row(dys, dy, i) {
			gains[j] += d * (xs[i*x.Cols+j] - means[j]) * scales[j]
			biases[j] += d
		}
	}
	for i := range x.Rows {
		for j, d := range row(dys, dy, i) {
			unit := (xs[i*x.Cols+j] - means[j]) * scales[j]
			dxs[i*x.Cols+j] = gain[j] * scales[j] * (d - (biases[j]+unit*gains[j])/float32(x.Rows))
		}
	}
	add(k.change(dGain), gains)
	add(k.change(dBias), biases)
}
