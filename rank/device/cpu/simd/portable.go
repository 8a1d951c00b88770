package simd

import (
	"math"

	"ringside/rank/device"
)

var portable = Set{
	Name:     "portable",
	Products: Products{Width: panelWidth, Strips: []Strip{strip}, Pack: pack, Transpose: transpose},
	Updates:  portableUpdates,
	Rows:     portableRows,
	Columns:  portableColumns,
	Halves: Halves{
		WidenFloat16: widen(device.Float16), WidenBFloat16: widen(device.BFloat16),
		NarrowFloat16: narrow(device.Float16), NarrowBFloat16: narrow(device.BFloat16),
	},
}

// panelWidth sums fit in registers.
const panelWidth = 8

func strip(c []float32, _ int, a []float32, _ int, packed []float32, k, panels int, accumulate bool) {
	for panel := range panels {
		var s0, s1, s2, s3, s4, s5, s6, s7 float32
		rows := packed[panel*(k+1)*panelWidth:]
		for p, x := range a[:k] {
			b := (*[panelWidth]float32)(rows[p*panelWidth:])
			s0 += x * b[0]
			s1 += x * b[1]
			s2 += x * b[2]
			s3 += x * b[3]
			s4 += x * b[4]
			s5 += x * b[5]
			s6 += x * b[6]
			s7 += x * b[7]
		}
		out := c[panel*panelWidth:][:panelWidth]
		for j, sum := range [panelWidth]float32{s0, s1, s2, s3, s4, s5, s6, s7} {
			if accumulate {
				sum += out[j]
			}
			out[j] = sum
		}
	}
}

func pack(packed, b []float32, stride, k, panels int) {
	for p := range k {
		for panel := range panels {
			copy(packed[(panel*(k+1)+p)*panelWidth:], b[p*stride+panel*panelWidth:][:panelWidth])
		}
	}
}

func transpose(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	for i := range rows {
		for j, x := range src[i*srcStride:][:cols] {
			dst[j*dstStride+i] = x
		}
	}
}

// times rounds, which keeps the compiler from fusing the product with a sum.
func times(x, y float32) float32 { return float32(x * y) }

func root(x float32) float32 { return float32(math.Sqrt(float64(x))) }

func track(m, v *float32, g, rate1, rate2 float32) {
	*m += times(g-*m, rate1)
	*v += times(times(g, g)-*v, rate2)
}

var portableUpdates = Updates{
	Add: func(dst, x, y []float32) {
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	},
	Scale: func(dst, x []float32, factor float32) {
		for i := range dst {
			dst[i] = factor * x[i]
		}
	},
	AddScaled: func(dst, x []float32, factor float32) {
		for i := range dst {
			dst[i] += times(factor, x[i])
		}
	},
	Track: func(m, v, grads []float32, scale, rate1, rate2 float32) {
		for i := range m {
			track(&m[i], &v[i], times(grads[i], scale), rate1, rate2)
		}
	},
	Direction: func(u, p, m, v []float32, unbias1, unbias2, eps, decay float32) {
		for i := range u {
			u[i] = m[i]*unbias1/(times(root(v[i]), unbias2)+eps) + times(decay, p[i])
		}
	},
	Adam: func(p, m, v, grads []float32, scale, pull, rate1, rate2, shrink, size, unbias2, eps float32) {
		for i := range p {
			track(&m[i], &v[i], times(grads[i], scale)+times(pull, p[i]), rate1, rate2)
			p[i] = times(shrink, p[i]) - m[i]*size/(times(root(v[i]), unbias2)+eps)
		}
	},
	SumSquares: func(x []float32) float64 {
		var lanes [Lanes]float64
		for i, v := range x {
			lanes[i%Lanes] += float64(v) * float64(v) // the product is exact, so fusing changes nothing
		}
		for half := Lanes / 2; half > 0; half /= 2 {
			for i := range half {
				lanes[i] += lanes[half+i]
			}
		}
		return lanes[0]
	},
}

func widen(kind device.DType) func([]float32, []uint16) {
	return func(wide []float32, bits []uint16) {
		for i := range wide {
			wide[i] = kind.Widen(bits[i])
		}
	}
}

func narrow(kind device.DType) func([]float32, []uint16) {
	return func(wide []float32, bits []uint16) {
		for i, x := range wide {
			bits[i] = kind.Narrow(x)
		}
	}
}
