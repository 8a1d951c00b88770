package cpu

import (
	"math"
	"slices"

	"ringside/rank/device"
)

// kernels implements [device.Kernels], for operands that have been checked.
type kernels struct{}

func floats(b device.Buffer) []float32 { return device.View[float32](b.Bytes()) }

func doubles(b device.Buffer) []float64 { return device.View[float64](b.Bytes()) }

func row(m device.Matrix, i int) []float32 { return floats(m.Buffer)[i*m.Cols:][:m.Cols] }

// MatMul multiplies by zeros too, unlike BLAS: skipping them would hide a NaN.
func (kernels) MatMul(c, a, b device.Matrix, accumulate bool) {
	as, bs := floats(a.Buffer), floats(b.Buffer)
	aRow, aCol := a.Strides()
	bRow, bCol := b.Strides()
	for i := range c.Rows {
		out := row(c, i)
		for j := range out {
			var sum float32
			for k := range a.Cols {
				sum += as[i*aRow+k*aCol] * bs[k*bRow+j*bCol]
			}
			if accumulate {
				sum += out[j]
			}
			out[j] = sum
		}
	}
}

func (kernels) AddBias(y device.Matrix, bias device.Buffer) {
	for i := range y.Rows {
		add(row(y, i), floats(bias))
	}
}

func (kernels) AddRows(sum device.Buffer, x device.Matrix) {
	for i := range x.Rows {
		add(floats(sum), row(x, i))
	}
}

func add(dst, src []float32) {
	for i, x := range src[:len(dst)] {
		dst[i] += x
	}
}

func (kernels) CrossEntropy(losses device.Buffer, grad, logits device.Matrix, labels device.Buffer, scale float32) {
	for i, label := range device.View[int32](labels.Bytes()) {
		z, dz := row(logits, i), row(grad, i)
		top := slices.Max(z) // taken off, so that no exponential overflows
		var sum float32
		for j := range z {
			dz[j] = float32(math.Exp(float64(z[j] - top)))
			sum += dz[j]
		}
		floats(losses)[i] = scale * (float32(math.Log(float64(sum))) - (z[label] - top))
		for j := range dz {
			p := dz[j] / sum
			if j == int(label) {
				p--
			}
			dz[j] = scale * p
		}
	}
}

func (kernels) Sum(total, x device.Buffer) {
	var sum float64
	for _, v := range floats(x) {
		sum += float64(v)
	}
	doubles(total)[0] += sum
}

func (kernels) SumSquares(total, x device.Buffer) {
	var sum float64
	for _, v := range floats(x) {
		sum += float64(v) * float64(v)
	}
	doubles(total)[0] += sum
}

func (kernels) CountNonfinite(counts, x, ends device.Buffer) {
	const exponent = 0x7f800000 // all ones in a NaN or an infinity
	elements, start := device.View[uint32](x.Bytes()), int64(0)
	for segment, end := range device.View[int64](ends.Bytes()) {
		for _, bits := range elements[start:end] {
			if bits&exponent == exponent {
				doubles(counts)[segment]++
			}
		}
		start = end
	}
}

func (kernels) Adam(params, grads, first, second device.Buffer, step device.AdamStep) {
	p, m, v := floats(params), floats(first), floats(second)
	for i, g := range floats(grads) {
		g += step.Decay * p[i]
		m[i] += (g - m[i]) * step.Rate1
		v[i] += (g*g - v[i]) * step.Rate2
		p[i] -= step.Size * m[i] / (float32(math.Sqrt(float64(v[i])))*step.Unbias2 + step.Eps)
	}
}
