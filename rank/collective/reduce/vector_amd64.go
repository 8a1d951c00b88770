package reduce

import (
	"golang.org/x/sys/cpu"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// vectorBytes divides every length that an assembly kernel is given.
const vectorBytes = 64

type (
	vectorOp  = func(dst, a, b *byte, n int)
	vectorOps = map[device.DType][collective.Avg]vectorOp // sum, prod, max, min; nil where there is none
)

// tables lists the kernels that this processor can run, slowest first.
func tables(plain table) []table {
	all := []table{plain}
	if !cpu.X86.HasAVX2 {
		return all
	}
	avx2 := overlay(plain, plain, vectorOps{
		device.Int8:     {sumInt8, prodInt8, maxInt8, minInt8},
		device.Uint8:    {sumInt8, prodInt8, maxUint8, minUint8},
		device.Int32:    {sumInt32, prodInt32, maxInt32, minInt32},
		device.Uint32:   {sumInt32, prodInt32, maxUint32, minUint32},
		device.Int64:    {sumInt64},
		device.Uint64:   {sumInt64},
		device.Float16:  {sumHalf, prodHalf, maxHalf, minHalf},
		device.BFloat16: {sumBFloat, prodBFloat, maxBFloat, minBFloat},
		device.Float32:  {sumFloat32, prodFloat32, maxFloat32, minFloat32},
		device.Float64:  {sumFloat64, prodFloat64, maxFloat64, minFloat64},
	})
	for t, vector := range map[device.DType]func(dst, a, b *byte, n int, divisor float64){
		device.Float16: divideHalf, device.BFloat16: divideBFloat, device.Float32: divideFloat32, device.Float64: divideFloat64,
	} {
		tail := avx2[t].divide
		avx2[t].divide = func(dst, src []byte, divisor float64) {
			n := len(dst) &^ (vectorBytes - 1)
			if n > 0 {
				vector(&dst[0], &src[:n][0], &src[0], n, divisor)
			}
			tail(dst[n:], src[n:], divisor)
		}
	}
	all = append(all, avx2)
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512DQ {
		return all
	}
	return append(all, overlay(avx2, plain, vectorOps{
		device.Int64:   {nil, prodInt64AVX512, maxInt64AVX512, minInt64AVX512},
		device.Uint64:  {nil, prodInt64AVX512, maxUint64AVX512, minUint64AVX512},
		device.Float32: {sumFloat32AVX512},
		device.Float64: {sumFloat64AVX512},
	}))
}

// overlay returns a copy of base with the vector kernels. The kernels in tails handle the last few elements.
func overlay(base, tails table, vectors vectorOps) table {
	for t, ops := range vectors {
		for op, vector := range ops {
			if vector == nil {
				continue
			}
			tail := tails[t].combine[op]
			base[t].combine[op] = func(dst, a, b []byte) {
				n := len(dst) &^ (vectorBytes - 1)
				if n > 0 {
					vector(&dst[0], &a[:n][0], &b[:n][0], n)
				}
				if n < len(dst) {
					tail(dst[n:], a[n:], b[n:])
				}
			}
		}
	}
	return base
}

func sumInt8(dst, a, b *byte, n int)
func sumInt32(dst, a, b *byte, n int)
func sumInt64(dst, a, b *byte, n int)
func prodInt8(dst, a, b *byte, n int)
func prodInt32(dst, a, b *byte, n int)
func maxInt8(dst, a, b *byte, n int)
func maxUint8(dst, a, b *byte, n int)
func maxInt32(dst, a, b *byte, n int)
func maxUint32(dst, a, b *byte, n int)
func minInt8(dst, a, b *byte, n int)
func minUint8(dst, a, b *byte, n int)
func minInt32(dst, a, b *byte, n int)
func minUint32(dst, a, b *byte, n int)
func sumFloat32(dst, a, b *byte, n int)
func prodFloat32(dst, a, b *byte, n int)
func maxFloat32(dst, a, b *byte, n int)
func minFloat32(dst, a, b *byte, n int)
func sumFloat64(dst, a, b *byte, n int)
func prodFloat64(dst, a, b *byte, n int)
func maxFloat64(dst, a, b *byte, n int)
func minFloat64(dst, a, b *byte, n int)
func sumHalf(dst, a, b *byte, n int)
func prodHalf(dst, a, b *byte, n int)
func maxHalf(dst, a, b *byte, n int)
func minHalf(dst, a, b *byte, n int)
func sumBFloat(dst, a, b *byte, n int)
func prodBFloat(dst, a, b *byte, n int)
func maxBFloat(dst, a, b *byte, n int)
func minBFloat(dst, a, b *byte, n int)
func sumFloat32AVX512(dst, a, b *byte, n int)
func sumFloat64AVX512(dst, a, b *byte, n int)
func prodInt64AVX512(dst, a, b *byte, n int)
func maxInt64AVX512(dst, a, b *byte, n int)
func minInt64AVX512(dst, a, b *byte, n int)
func maxUint64AVX512(dst, a, b *byte, n int)
func minUint64AVX512(dst, a, b *byte, n int)

func divideFloat32(dst, a, b *byte, n int, divisor float64)
func divideHalf(dst, a, b *byte, n int, divisor float64)
func divideBFloat(dst, a, b *byte, n int, divisor float64)
func divideFloat64(dst, a, b *byte, n int, divisor float64)
