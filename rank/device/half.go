package device

import (
	"math"

	"github.com/x448/float16"
)

// Widen is the value of a Float16 or BFloat16.
func (t DType) Widen(bits uint16) float32 {
	if t == Float16 {
		return float16.Frombits(bits).Float32()
	}
	return math.Float32frombits(uint32(bits) << 16)
}

// Narrow is the Float16 or BFloat16 nearest to x, with ties going to the even one.
func (t DType) Narrow(x float32) uint16 {
	if t == Float16 {
		return float16.Fromfloat32(x).Bits()
	}
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40 // rounding could carry a NaN into an infinity or a zero
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Round is x as a tensor of type t would hold it.
func (t DType) Round(x float32) float32 {
	if t == Float32 {
		return x
	}
	return t.Widen(t.Narrow(x))
}
