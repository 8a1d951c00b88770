package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"ringside/rank/device"
)

// fence hands out memory that ends at a guard page.
type fence struct{ pages [][]byte }

func newFence(t *testing.T) *fence {
	f, size := new(fence), unix.Getpagesize()
	for range 7 { // the most slices that a loop takes
		page, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Munmap(page) })
		if err := unix.Mprotect(page[size:], unix.PROT_NONE); err != nil {
			t.Fatal(err)
		}
		f.pages = append(f.pages, page[:size])
	}
	return f
}

func fenced[T device.Number](page []byte, n int, draw func() T) reflect.Value {
	all := device.View[T](page)
	values := all[len(all)-n:]
	for i := range values {
		values[i] = draw()
	}
	return reflect.ValueOf(values)
}

// outcome calls a loop on n seeded elements, and returns all its slices and results.
func (f *fence) outcome(loop reflect.Value, n int) (numbers []float64) {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	positive := func() float32 { return float32(random.IntN(8)) * random.Float32() / 4 } // with some zeros
	var args []reflect.Value
	for i := range loop.Type().NumIn() {
		switch reflect.Zero(loop.Type().In(i)).Interface().(type) {
		case []float32:
			args = append(args, fenced(f.pages[i], n, positive))
		case []float64:
			args = append(args, fenced(f.pages[i], (n+Lanes-1)/Lanes*Lanes, random.Float64))
		case []uint32:
			args = append(args, fenced(f.pages[i], n, random.Uint32))
		case uint32:
			args = append(args, reflect.ValueOf(random.Uint32()))
		default:
			args = append(args, reflect.ValueOf(0.25+random.Float32()/2))
		}
	}
	for _, v := range append(args, loop.Call(args)...) {
		switch v := v.Interface().(type) {
		case []float32:
			for _, x := range v {
				numbers = append(numbers, float64(x))
			}
		case []float64:
			numbers = append(numbers, v...)
		case float32:
			numbers = append(numbers, float64(v))
		case float64:
			numbers = append(numbers, v)
		case uint64:
			numbers = append(numbers, float64(uint16(v)), float64(uint16(v>>16)), float64(uint16(v>>32)), float64(v>>48))
		}
	}
	return numbers
}

func TestLoopsAgreeAtEveryLengthAndStayInsideTheirSlices(t *testing.T) {
	f, sets := newFence(t), Supported()
	for _, group := range []reflect.Type{reflect.TypeFor[Updates](), reflect.TypeFor[Rows](), reflect.TypeFor[Columns]()} {
		for field := range group.Fields() {
			for n := 1; n <= 3*Lanes+1; n++ {
				outcome := func(s *Set) []float64 { return f.outcome(reflect.ValueOf(*s).FieldByName(field.Name), n) }
				fastest := outcome(sets[0])
				for _, s := range sets[1:] {
					tolerance := 0.0
					if s == &portable && group.Name() != "Updates" {
						tolerance = 1e-5
					}
					near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(1, math.Abs(b)) }
					if got := outcome(s); !slices.EqualFunc(fastest, got, near) {
						t.Fatalf("%s of %d elements:\n%s gives %v\n%s gives %v", field.Name, n, sets[0].Name, fastest, s.Name, got)
					}
				}
			}
		}
	}
}

func TestEverySixteenBitFloatConvertsAsItsTypeSays(t *testing.T) {
	for _, s := range Supported() {
		t.Run(s.Name+"/half", func(t *testing.T) { convertAll(t, device.Float16, s.WidenFloat16, s.NarrowFloat16) })
		t.Run(s.Name+"/bfloat16", func(t *testing.T) { convertAll(t, device.BFloat16, s.WidenBFloat16, s.NarrowBFloat16) })
	}
}

func convertAll(t *testing.T, kind device.DType, widen, narrow func([]float32, []uint16)) {
	bits, wide := make([]uint16, 1<<16), make([]float32, 1<<16)
	for i := range bits {
		bits[i] = uint16(i)
	}
	same := func(a, b float32) bool {
		return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
	}
	widen(wide, bits)
	if !slices.EqualFunc(wide, bits, func(x float32, b uint16) bool { return same(x, kind.Widen(b)) }) {
		t.Error("a value was widened wrongly")
	}
	// Each value, and what lies on and around the ties of both types after it.
	for _, offset := range []uint32{0, 0xfff, 0x1000, 0x1001, 0x7fff, 0x8000, 0x8001} {
		values := slices.Clone(wide)
		for i, x := range values {
			values[i] = math.Float32frombits(math.Float32bits(x) + offset)
		}
		narrow(values, bits)
		if !slices.EqualFunc(values, bits, func(x float32, b uint16) bool { return same(kind.Round(x), kind.Widen(b)) }) {
			t.Errorf("what is %#x past a value was narrowed wrongly", offset)
		}
	}
}

func TestCurvesAreAccurateOverTheirWholeRange(t *testing.T) {
	var x []float32
	for v := 1e-6; v < 1e12; v *= 1.002 {
		x = append(x, float32(v), float32(-v))
	}
	for _, s := range Supported() {
		expect := func(name string, got []float32, want func(x float64) (y, tolerance float64)) {
			for i, g := range got {
				if y, tolerance := want(float64(x[i])); !(math.Abs(float64(g)-y) <= tolerance) {
					t.Fatalf("%s: %s at %v is %v, want %v", s.Name, name, x[i], g, y)
				}
			}
		}
		for i, f := range []Curve{gelu, geluTanh} {
			y := make([]float32, len(x))
			slopes := slices.Repeat([]float32{1}, len(x))
			bias := make([]float32, len(x))
			[]func(y, x, bias []float32){s.GELU, s.GELUTanh}[i](y, x, bias)
			[]func(y, x, bias []float32){s.GELUGrad, s.GELUTanhGrad}[i](slopes, x, bias)
			expect(fmt.Sprint("GELU ", i), y, func(x float64) (float64, float64) { y, _ := f(x); return y, 3e-7 * min(math.Abs(x), max(x, 1)) })
			expect(fmt.Sprint("the slope of GELU ", i), slopes, func(x float64) (float64, float64) { _, slope := f(x); return slope, 2e-6 })
		}
		e := make([]float32, len(x))
		for i, v := range x {
			e[i] = -max(v, -v)
		}
		s.Exp(e, 0, 1)
		expect("Exp", e, func(x float64) (float64, float64) { y := math.Exp(-math.Abs(x)); return y, 0x1p-23*y + 0x1p-126 })
	}
}
