package reduce

import (
	"math"

	"ringside/rank/collective"
	"ringside/rank/device"
)

func portable() table {
	return table{
		device.Int8:     native[int8](divideAs[int8, int64]),
		device.Uint8:    native[uint8](divideAs[uint8, uint64]),
		device.Int32:    native[int32](divideAs[int32, int64]),
		device.Uint32:   native[uint32](divideAs[uint32, uint64]),
		device.Int64:    native[int64](divideAs[int64, int64]),
		device.Uint64:   native[uint64](divideAs[uint64, uint64]),
		device.Float32:  native[float32](divideAs[float32, float32]),
		device.Float64:  native[float64](divideAs[float64, float64]),
		device.Float16:  widened(device.Float16),
		device.BFloat16: widened(device.BFloat16),
	}
}

func native[T device.Number](divide divider) kernels {
	views := func(dst, a, b []byte) (d, x, y []T) {
		d = device.View[T](dst)
		return d, device.View[T](a)[:len(d)], device.View[T](b)[:len(d)]
	}
	// Each loop is written out, since a call for every element would cost more than its work.
	return kernels{divide: divide, combine: [...]Func{
		collective.Sum: func(dst, a, b []byte) {
			d, x, y := views(dst, a, b)
			for i := range d {
				d[i] = x[i] + y[i]
			}
		},
		collective.Prod: func(dst, a, b []byte) {
			d, x, y := views(dst, a, b)
			for i := range d {
				d[i] = x[i] * y[i]
			}
		},
		collective.Max: func(dst, a, b []byte) {
			d, x, y := views(dst, a, b)
			for i := range d {
				d[i] = greater(x[i], y[i])
			}
		},
		collective.Min: func(dst, a, b []byte) {
			d, x, y := views(dst, a, b)
			for i := range d {
				d[i] = lesser(x[i], y[i])
			}
		},
	}}
}

// divideAs divides in W, which holds a divisor that T may not.
func divideAs[T, W device.Number](dst, src []byte, divisor float64) {
	d, by := device.View[T](dst), W(divisor)
	for i, x := range device.View[T](src)[:len(d)] {
		d[i] = T(W(x) / by)
	}
}

// widened computes on 16-bit floats in float32, and rounds each result once.
func widened(t device.DType) kernels {
	each := func(op func(x, y float32) float32) Func {
		return func(dst, a, b []byte) {
			d := device.View[uint16](dst)
			x := device.View[uint16](a)
			y := device.View[uint16](b)
			for i := range d {
				d[i] = t.Narrow(op(t.Widen(x[i]), t.Widen(y[i])))
			}
		}
	}
	return kernels{
		combine: [...]Func{
			collective.Sum:  each(func(x, y float32) float32 { return x + y }),
			collective.Prod: each(func(x, y float32) float32 { return x * y }),
			collective.Max:  each(greater[float32]),
			collective.Min:  each(lesser[float32]),
		},
		divide: func(dst, src []byte, divisor float64) {
			d, x := device.View[uint16](dst), device.View[uint16](src)
			for i := range d {
				d[i] = t.Narrow(t.Widen(x[i]) / float32(divisor))
			}
		},
	}
}

func greater[T device.Number](x, y T) T {
	if x > y || isNaN(y) {
		return x
	}
	return y
}

func lesser[T device.Number](x, y T) T {
	if x < y || isNaN(y) {
		return x
	}
	return y
}

func isNaN[T device.Number](x T) bool { return math.IsNaN(float64(x)) }
