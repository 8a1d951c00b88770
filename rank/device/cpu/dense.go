package cpu

import (
	"math"
	"slices"

	"ringside/rank/device"
)

func (k *kernels) Convert(dst, src device.Tensor, scale float32, accumulate bool) {
	for at := 0; at < src.Count(); at += device.MaxPiece { // bounds the scratch space
		n := min(src.Count()-at, device.MaxPiece)
		in, out := k.read(src.Part(at, n)), k.change(dst.Part(at, n))
		for i, x := range in {
			if x *= scale; accumulate {
				x += out[i]
			}
			out[i] = x
		}
		k.done()
	}
}

func (k *kernels) Combine(y, x device.Matrix, bias, residual device.Tensor, drop device.Dropout) {
	defer k.done()
	xs, biases, residuals, ys := k.read(x.Tensor), k.read(bias), k.read(residual), k.set(y.Tensor)
	threshold, boost := drop.Threshold(), 1/(1-drop.Rate)
	for r := range x.Rows {
		for j, v := range row(xs, x, r) {
			i := r*x.Cols + j
			if biases != nil {
				v += biases[j]
			}
			if v *= boost; threshold > 0 && drop.Hash(i) < threshold {
				v *= 0 // a NaN stays
			}
			if residuals != nil {
				v += residuals[i]
			}
			ys[i] = v
		}
	}
}

func (k *kernels) AddRows(sum device.Tensor, x device.Matrix) {
	defer k.done()
	xs, total := k.read(x.Tensor), k.zeros(x.Cols)
	for i := range x.Rows {
		add(total, row(xs, x, i))
	}
	add(k.change(sum), total)
}

// activation is f and its derivative at x.
func activation(f device.Activation, x float64) (y, slope float64) {
	switch f {
	case device.GELU:
		below := (1 + math.Erf(x/math.Sqrt2)) / 2
		return x * below, below + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi)
	case device.GELUTanh:
		const outer, cubic = math.Sqrt2 / math.SqrtPi, 0.044715
		t := math.Tanh(outer * (x + cubic*x*x*x))
		return x * (1 + t) / 2, (1+t)/2 + x*(1-t*t)*outer*(1+3*cubic*x*x)/2
	case device.ReLU:
		if x <= 0 {
			return 0, 0
		}
		return x, 1
	default:
		t := math.Tanh(x)
		return t, 1 - t*t
	}
}

func (k *kernels) Activate(y, x device.Matrix, bias device.Tensor, f device.Activation) {
	defer k.done()
	xs, biases, ys := k.read(x.Tensor), k.read(bias), k.set(y.Tensor)
	for i, v := range xs {
		out, _ := activation(f, float64(v+biases[i%x.Cols]))
		ys[i] = float32(out)
	}
}

func (k *kernels) ActivateGrad(dy, x device.Matrix, bias device.Tensor, f device.Activation) {
	defer k.done()
	xs, biases, dys := k.read(x.Tensor), k.read(bias), k.change(dy.Tensor)
	for i, v := range xs {
		_, slope := activation(f, float64(v+biases[i%x.Cols]))
		dys[i] *= float32(slope)
	}
}

func (k *kernels) Gather(y, table device.Matrix, index device.Buffer, accumulate bool) {
	for i, from := range ints(index) {
		k.Convert(y.Part(i*y.Cols, y.Cols), table.Part(int(from)*y.Cols, y.Cols), 1, accumulate)
	}
}

func (k *kernels) ScatterAdd(table, x device.Matrix, to, from device.Buffer) {
	targets, sources := ints(to), ints(from)
	for i := 0; i < len(targets); k.done() {
		target, sum := targets[i], k.zeros(x.Cols)
		for lent := k.lent; i < len(targets) && targets[i] == target; i++ {
			add(sum, k.read(x.Part(int(sources[i])*x.Cols, x.Cols)))
			k.lent = lent
		}
		add(k.change(table.Part(int(target)*x.Cols, x.Cols)), sum)
	}
}

// exponentials replaces z with exp(scale·(z - top)), and gives their sum. Taking
// off the greatest element keeps them from overflowing.
func exponentials(z []float32, top, scale float32) float32 {
	var sum float64
	for j, v := range z {
		e := math.Exp(float64(scale * (v - top)))
		z[j] = float32(e)
		sum += e
	}
	return float32(sum)
}

func multiply(z []float32, factor float32) {
	for j := range z {
		z[j] *= factor
	}
}

func (k *kernels) CrossEntropy(losses, hits device.Buffer, logits device.Matrix, bias device.Tensor, labels device.Buffer, scale float32) {
	defer k.done()
	zs, biases := k.change(logits.Tensor), k.read(bias)
	for i, label := range ints(labels) {
		z := row(zs, logits, i)
		add(z, biases)
		top := slices.Max(z)
		floats(hits)[i] = 0
		if slices.Index(z, top) == int(label) {
			floats(hits)[i] = 1
		}
		margin := top - z[label]
		sum := exponentials(z, top, 1)
		floats(losses)[i] = float32(math.Log(float64(sum))) + margin
		z[label] -= sum
		multiply(z, scale/sum)
	}
}
