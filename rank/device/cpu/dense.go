package cpu

import (
	"math"
	"slices"

	"ringside/rank/device"
	"ringside/rank/device/cpu/simd"
)

func (k *kernels) Convert(dst, src device.Tensor, scale float32, accumulate bool) {
	const run = 2048 // so that the widened values stay in the L1 cache
	for at, count := 0, src.Count(); at < count; at += run {
		n := min(count-at, run)
		in := k.read(src.Part(at, n))
		out := k.write(dst.Part(at, n), accumulate)
		if accumulate {
			k.loops.AddScaled(out, in, scale)
		} else {
			k.loops.Scale(out, in, scale)
		}
		k.done()
	}
}

func (k *kernels) Combine(y, x device.Matrix, bias, residual device.Tensor, drop device.Dropout) {
	defer k.done()
	xs := k.read(x.Tensor)
	biases := k.read(bias)
	residuals := k.read(residual)
	ys := k.set(y.Tensor)
	spare, threshold := k.borrow(x.Cols), drop.Threshold()
	for i := range x.Rows {
		in, out := row(xs, x, i), row(ys, y, i)
		if residuals != nil { // y may be the residual
			out = spare
		}
		if biases != nil {
			k.loops.Add(out, in, biases)
		} else {
			copy(out, in)
		}
		if drop.Rate > 0 {
			k.loops.Drop(out, uint32(i*x.Cols)+uint32(drop.Key), uint32(drop.Key>>32), threshold, 1/(1-drop.Rate))
		}
		if residuals != nil {
			k.loops.Add(row(ys, y, i), out, row(residuals, x, i))
		}
	}
}

func (k *kernels) AddRows(sum device.Tensor, x device.Matrix) {
	defer k.done()
	xs, total := k.read(x.Tensor), k.zeros(x.Cols)
	for i := range x.Rows {
		k.add(total, row(xs, x, i))
	}
	k.add(k.change(sum), total)
}

func relu(x float64) (y, slope float64) {
	if x <= 0 {
		return 0, 0
	}
	return x, 1
}

func tanh(x float64) (y, slope float64) {
	t := math.Tanh(x)
	return t, 1 - t*t
}

// activation is the loops of a function and of its gradient.
type activation struct{ apply, grad func(y, x, bias []float32) }

// Tanh sees only one row of each sequence, and only unusual configs use ReLU, so neither has vector loops.
var (
	reluLoops = activation{simd.Curve(relu).Apply, simd.Curve(relu).Grad}
	tanhLoops = activation{simd.Curve(tanh).Apply, simd.Curve(tanh).Grad}
)

func (k *kernels) activation(f device.Activation) activation {
	return [...]activation{
		device.GELU: {k.loops.GELU, k.loops.GELUGrad}, device.GELUTanh: {k.loops.GELUTanh, k.loops.GELUTanhGrad},
		device.ReLU: reluLoops, device.Tanh: tanhLoops,
	}[f]
}

func (k *kernels) Activate(y, x device.Matrix, bias device.Tensor, f device.Activation) {
	defer k.done()
	xs := k.read(x.Tensor)
	biases := k.read(bias)
	ys := k.set(y.Tensor)
	apply := k.activation(f).apply
	for i := range x.Rows {
		apply(row(ys, y, i), row(xs, x, i), biases)
	}
}

func (k *kernels) ActivateGrad(dy, x device.Matrix, bias device.Tensor, f device.Activation) {
	defer k.done()
	xs := k.read(x.Tensor)
	biases := k.read(bias)
	dys := k.change(dy.Tensor)
	grad := k.activation(f).grad
	for i := range x.Rows {
		grad(row(dys, dy, i), row(xs, x, i), biases)
	}
}

func (k *kernels) Gather(y, table device.Matrix, index device.Buffer, accumulate bool) {
	for i, from := range ints(index) {
		k.Convert(y.Part(i*y.Cols, y.Cols), table.Part(int(from)*y.Cols, y.Cols), 1, accumulate)
	}
}

func (k *kernels) ScatterAdd(table, x device.Matrix, to, from device.Buffer) {
	targets, sources := ints(to), ints(from)
	for i := 0; i < len(targets); {
		target, sum := targets[i], k.zeros(x.Cols)
		lent := k.lent
		for ; i < len(targets) && targets[i] == target; i++ {
			k.add(sum, k.read(x.Part(int(sources[i])*x.Cols, x.Cols)))
			k.lent = lent // the next row is widened into the same scratch space
		}
		k.add(k.change(table.Part(int(target)*x.Cols, x.Cols)), sum)
		k.done()
	}
}

func (k *kernels) CrossEntropy(losses, hits device.Buffer, logits device.Matrix, bias device.Tensor, labels device.Buffer, scale float32) {
	defer k.done()
	zs, biases := k.change(logits.Tensor), k.read(bias)
	for i, label := range ints(labels) {
		z := row(zs, logits, i)
		k.add(z, biases)
		top := k.loops.Max(z) // subtracted, so that no exponential overflows
		margin := top - z[label]
		hit := margin == 0 && !slices.Contains(z[:label], top)
		sum := k.loops.Exp(z, top, 1)
		floats(losses)[i] = float32(math.Log(sum)) + margin
		floats(hits)[i] = 0
		if hit && !math.IsNaN(sum) {
			floats(hits)[i] = 1
		}
		z[label] = float32(float64(z[label]) - sum)
		k.loops.Scale(z, z, float32(float64(scale)/sum))
	}
}
