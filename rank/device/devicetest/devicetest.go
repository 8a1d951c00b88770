// Package devicetest holds the tests that every [device.Device] must pass. Kernels
// are held against their definitions, computed in float64, in each type, on odd
// shapes and at odd addresses.
package devicetest

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/rank/device"
)

// Run tests the devices that open gives. It calls open on the goroutine that will use each.
func Run(t *testing.T, open func(*testing.T) device.Device) {
	run := func(name string, kind device.DType, test func(bench)) {
		t.Run(name, func(t *testing.T) {
			b := bench{T: t, d: open(t), kind: kind, random: rand.New(rand.NewPCG(1, 2)), fences: new([]device.Buffer)}
			test(b)
			b.checkFences()
			if err := errors.Join(b.d.Sync(t.Context()), b.d.Close()); err != nil {
				t.Fatal(err)
			}
		})
	}
	for name, test := range map[string]func(bench){
		"OperationsTakeEffectInOrder":       operationsTakeEffectInOrder,
		"AnAbsurdSizeIsACause":              anAbsurdSizeIsACause,
		"OperandsOfTheWrongShapeAreRefused": operandsOfTheWrongShapeAreRefused,
		"Sum":                               sum,
		"Checksum":                          checksum,
	} {
		run(name, device.Float32, test)
	}
	for name, test := range map[string]func(bench){
		"MatMul": matMul, "Convert": convert, "Combine": combine, "AddRows": addRows, "Activate": activate,
		"LayerNorm": layerNorm, "GatherAndScatter": gatherAndScatter, "CrossEntropy": crossEntropy,
		"Heads": heads, "Softmax": softmax, "UnfoldAndFold": unfoldAndFold, "MaxPool": maxPool, "BatchNorm": batchNorm,
		"SGD": sgd, "Adam": adam, "LAMB": lamb, "SumSquares": sumSquares, "CountNonfinite": countNonfinite,
		"NaNReachesTheResult": nanReachesTheResult,
	} {
		for _, kind := range floatTypes {
			run(name+"/"+kind.String(), kind, test)
		}
	}
}

var floatTypes = []device.DType{device.Float32, device.Float16, device.BFloat16}

// bench is one test's device, and the type of its tensors.
type bench struct {
	*testing.T
	d      device.Device
	kind   device.DType
	random *rand.Rand
	fences *[]device.Buffer // the bytes on either side of each operand
}

func (b bench) as(kind device.DType) bench {
	b.kind = kind
	return b
}

const fenceByte = 0xff // a NaN in every type, so reading a fence shows too

// put uploads values to an address that is aligned only for T, between two fences.
func put[T device.Number](b bench, values []T) device.Buffer {
	b.Helper()
	const after = 64
	data := device.BytesOf(values)
	before := len(device.BytesOf(make([]T, 8*b.random.IntN(2)+b.random.IntN(2))))
	all, err := b.d.Alloc(before + len(data) + after)
	if err != nil {
		b.Fatal(err)
	}
	b.d.Upload(all, slices.Concat(slices.Repeat([]byte{fenceByte}, before), data, slices.Repeat([]byte{fenceByte}, after)))
	*b.fences = append(*b.fences, all.Slice(0, before), all.Slice(before+len(data), after))
	return all.Slice(before, len(data))
}

func (b bench) checkFences() {
	for _, fence := range *b.fences {
		if slices.ContainsFunc(get[byte](b, fence), func(x byte) bool { return x != fenceByte }) {
			b.Fatal("a kernel wrote outside an operand")
		}
	}
}

func get[T device.Number](b bench, buffer device.Buffer) []T {
	b.Helper()
	words := make([]uint64, buffer.Len()/8+1) // aligned for any T
	data := device.BytesOf(words)[:buffer.Len()]
	if err := b.d.Download(b.Context(), data, buffer); err != nil {
		b.Fatal(err)
	}
	return device.View[T](data)
}

func fill[T any](n int, element func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = element(i)
	}
	return values
}

func total(n int, term func(i int) float64) (sum float64) {
	for i := range n {
		sum += term(i)
	}
	return sum
}

// normal draws values that the bench's type holds exactly.
func (b bench) normal(n int) []float64 {
	return fill(n, func(int) float64 { return b.round(b.random.NormFloat64()) })
}

func (b bench) round(x float64) float64 { return float64(b.kind.Round(float32(x))) }

func (b bench) tensor(values []float64) device.Tensor {
	if b.kind == device.Float32 {
		return device.Floats(put(b, fill(len(values), func(i int) float32 { return float32(values[i]) })))
	}
	bits := fill(len(values), func(i int) uint16 { return b.kind.Narrow(float32(values[i])) })
	return device.Tensor{Buffer: put(b, bits), Type: b.kind}
}

// blank is a tensor to be set. It holds NaN, which shows if it is read or left.
func (b bench) blank(n int) device.Tensor { return b.tensor(slices.Repeat([]float64{math.NaN()}, n)) }

// target is a tensor for a kernel that sets or accumulates, and what the result is added to.
func (b bench) target(n int, accumulate bool) (device.Tensor, []float64) {
	if !accumulate {
		return b.blank(n), make([]float64, n)
	}
	values := b.normal(n)
	return b.tensor(values), values
}

// optional is an operand of n elements, or else none and zeros.
func (b bench) optional(n int, present bool) (device.Tensor, []float64) {
	if !present {
		return device.Tensor{}, make([]float64, n)
	}
	return b.target(n, true)
}

func (b bench) values(t device.Tensor) []float64 {
	if t.Type == device.Float32 {
		got := get[float32](b, t.Buffer)
		return fill(len(got), func(i int) float64 { return float64(got[i]) })
	}
	got := get[uint16](b, t.Buffer)
	return fill(len(got), func(i int) float64 { return float64(t.Type.Widen(got[i])) })
}

// expect fails unless each element is want, but for one rounding to its type and
// the tolerance, which is relative where want is above 1.
func (b bench) expect(what string, t device.Tensor, tolerance float64, want func(i int) float64) {
	b.Helper()
	rounding := map[device.DType]float64{device.Float32: 0x1p-24, device.Float16: 0x1p-11, device.BFloat16: 0x1p-8}[t.Type]
	for i, got := range b.values(t) {
		w := want(i)
		near := !math.IsInf(w, 0) && math.Abs(got-w) <= tolerance*max(1, math.Abs(w))+rounding*math.Abs(w)
		if !near && got != w && (!math.IsNaN(got) || !math.IsNaN(w)) {
			b.Fatalf("%s: element %d of %d is %v, want %v", what, i, t.Count(), got, w)
		}
	}
}

func (b bench) expectDoubles(what string, buffer device.Buffer, tolerance float64, want []float64) {
	b.Helper()
	got := get[float64](b, buffer)
	if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) <= tolerance*max(1, math.Abs(w)) }) {
		b.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// shapes are rows and columns on both sides of every vector's and block's width.
var shapes = [][2]int{{0, 3}, {1, 1}, {33, 5}, {7, 16}, {9, 131}, {300, 64}, {3, 2500}}
