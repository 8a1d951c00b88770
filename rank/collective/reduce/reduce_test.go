package reduce

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// canonical gives every NaN the same bits.
func canonical(t device.DType, b []byte) []byte {
	for i := 0; i < len(b); i += t.Size() {
		element, value := b[i:i+t.Size()], 0.0
		switch t {
		case device.Float16, device.BFloat16:
			value = float64(t.Widen(device.View[uint16](element)[0]))
		case device.Float32:
			value = float64(device.View[float32](element)[0])
		case device.Float64:
			value = device.View[float64](element)[0]
		}
		if math.IsNaN(value) {
			copy(element, bytes.Repeat([]byte{0xFF}, t.Size()))
		}
	}
	return b
}

func TestVectorKernelsMatchPortableOnesOnAnyBits(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	all := tables(portable())
	for _, dtype := range device.DTypes() {
		for _, count := range []int{0, 1, 7, 8, 33, 64, 129, 20011} {
			// One element in, so that no kernel is given vector alignment.
			random := func() []byte {
				b := device.BytesOf(make([]uint64, count+2))[dtype.Size():][:count*dtype.Size()]
				_, _ = source.Read(b)
				return b
			}
			a := random()
			b := random()
			want := random()
			got := random()
			for level, set := range all[1:] {
				compare := func(what any) {
					if !bytes.Equal(canonical(dtype, got), canonical(dtype, want)) {
						t.Errorf("level %d: %v of %d %v differs from the portable kernel", level+1, what, count, dtype)
					}
				}
				for op := range collective.Avg {
					all[0][dtype].combine[op](want, a, b)
					copy(got, a)
					set[dtype].combine[op](got, got, b)
					compare(op)
				}
				all[0][dtype].divide(want, a, 7)
				set[dtype].divide(got, a, 7)
				compare("division")
			}
		}
	}
}

func TestMinAndMaxPassOverNaN(t *testing.T) {
	nan := float32(math.NaN())
	a := make([]float32, 35)
	b := make([]float32, 35)
	got := make([]float32, 35)
	for i := range a {
		a[i] = nan
		b[i] = 2
		if i%2 == 0 {
			a[i] = 2
			b[i] = nan
		}
	}
	for _, op := range []collective.Op{collective.Min, collective.Max} {
		For(device.Float32, op)(device.BytesOf(got), device.BytesOf(a), device.BytesOf(b))
		for i, v := range got {
			if v != 2 {
				t.Fatalf("%v(%v, %v) = %v", op, a[i], b[i], v)
			}
		}
	}
}

func TestIntegerDivisionTakesADivisorWiderThanTheType(t *testing.T) {
	v := []int8{127, -128, 5}
	Divide(device.Int8, device.BytesOf(v), device.BytesOf(v), 128)
	if v[0] != 0 || v[1] != -1 || v[2] != 0 {
		t.Fatalf("got %v", v)
	}
}

func BenchmarkSum(b *testing.B) {
	x := device.BytesOf(make([]uint64, 4096))
	y := device.BytesOf(make([]uint64, 4096))
	for _, dtype := range []device.DType{device.Int8, device.Float16, device.BFloat16, device.Float32} {
		for level, set := range tables(portable()) {
			b.Run(fmt.Sprintf("%v/%s", dtype, []string{"portable", "avx2", "avx512"}[level]), func(b *testing.B) {
				b.SetBytes(int64(len(x)))
				for b.Loop() {
					set[dtype].combine[collective.Sum](x, x, y)
				}
			})
		}
	}
}
