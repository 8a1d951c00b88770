package devicetest

import (
	"math"
	"slices"

	"ringside/rank/device"
)

var lengths = []int{0, 1, 255, 256, 257, 65536, 65537, 200003}

func sum(b bench) {
	for _, n := range lengths {
		x, sum := b.normal(n), put(b, []float64{1})
		b.d.Sum(sum, b.tensor(x).Buffer)
		b.expectDoubles("the sum", sum, 1e-10, []float64{1 + total(n, func(i int) float64 { return x[i] })})
	}
}

func checksum(b bench) {
	for _, n := range lengths {
		x := fill(n, func(int) uint32 { return b.random.Uint32() })
		want := b.random.Uint64()
		sum := put(b, []uint64{want})
		b.d.Checksum(sum, put(b, x))
		for i, word := range x {
			want += uint64(word) * uint64(2*i+1)
		}
		if got := get[uint64](b, sum)[0]; got != want {
			b.Errorf("the checksum of %d words is %x, want %x", n, got, want)
		}
	}
}

// greatest is near the greatest value of the bench's type. Its square is beyond the type.
func (b bench) greatest() float64 {
	if b.kind == device.Float16 {
		return 65504
	}
	return 0x1.fep127
}

func sumSquares(b bench) {
	f := b.flat()
	x := b.normal(len(f.tensor))
	totals := put(b, slices.Repeat([]float64{1}, len(flatSizes)))
	x[0] = b.greatest()
	b.d.SumSquares(totals, b.tensor(x), f.pieces)
	b.expectDoubles("the sums of squares", totals, 1e-10, f.sums(func(i int) float64 { return x[i] * x[i] }))
}

func countNonfinite(b bench) {
	values := []float64{math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1), 0, b.greatest(), -b.greatest(), 0x1p-24}
	f := b.flat()
	picks := fill(len(f.tensor), func(int) int { return b.random.IntN(len(values)) })
	counts := put(b, slices.Repeat([]float64{1}, len(flatSizes)))
	b.d.CountNonfinite(counts, b.tensor(fill(len(picks), func(i int) float64 { return values[picks[i]] })), f.pieces)
	b.expectDoubles("the counts", counts, 0, f.sums(func(i int) float64 { return oneIf(picks[i] < 4) }))
}

// nanReachesTheResult covers the kernels in which a comparison or a skipped zero could lose one.
func nanReachesTheResult(b bench) {
	const n = 20
	ones := b.tensor(slices.Repeat([]float64{1}, n))
	floats := b.as(device.Float32)
	activation := func(f device.Activation) func(y, x device.Tensor) device.Tensor {
		return func(y, x device.Tensor) device.Tensor {
			b.d.Activate(y.Matrix(1, n), x.Matrix(1, n), ones, f)
			return y
		}
	}
	for name, kernel := range map[string]func(y, x device.Tensor) device.Tensor{
		"GELU": activation(device.GELU), "GELUTanh": activation(device.GELUTanh), "ReLU": activation(device.ReLU), "Tanh": activation(device.Tanh),
		"MatMul": func(y, x device.Tensor) device.Tensor {
			b.d.MatMul(y.Matrix(1, 1), y.Part(1, n-1).Matrix(1, n-1), x.Matrix(n-1, 1), false)
			return y
		},
		"Softmax": func(_, x device.Tensor) device.Tensor {
			s, _, _ := b.sequences(1, 4, 4)
			b.d.Softmax(x.Part(0, 16), s, 1)
			return x.Part(0, 1)
		},
		"CrossEntropy": func(_, x device.Tensor) device.Tensor {
			loss := floats.tensor([]float64{0})
			b.d.CrossEntropy(loss.Buffer, floats.blank(1).Buffer, x.Matrix(1, n), ones, put(b, []int32{0}), 1)
			return loss
		},
		"MaxPool": func(y, x device.Tensor) device.Tensor {
			w := device.Window{Images: 1, Height: 4, Width: 5, Channels: 1, KernelH: 4, KernelW: 5, Stride: 1, OutH: 1, OutW: 1}
			b.d.MaxPool(y.Part(0, 1), put(b, []byte{0}), x, w)
			return y
		},
		"BatchNorm": func(y, x device.Tensor) device.Tensor {
			norm := device.Norm{Gain: ones, Bias: ones, Stats: floats.blank(2 * n).Buffer, Eps: 1}
			b.d.BatchNorm(y.Matrix(1, n), x.Matrix(1, n), device.Tensor{}, device.BatchNorm{Norm: norm, Running: floats.blank(2 * n).Buffer, ReLU: true})
			return y
		},
	} {
		x := b.normal(n)
		x[2] = math.NaN()
		if !slices.ContainsFunc(b.values(kernel(b.tensor(make([]float64, n)), b.tensor(x))), math.IsNaN) {
			b.Errorf("%s lost a NaN", name)
		}
	}
}

func operandsOfTheWrongShapeAreRefused(b bench) {
	wide := b.blank(6).Matrix(2, 3)
	three := b.blank(3)
	half := b.as(device.Float16).blank(3)
	for name, call := range map[string]func(){
		"MatMul":       func() { b.d.MatMul(wide, wide, wide, false) },
		"Combine":      func() { b.d.Combine(wide, wide, half, device.Tensor{}, device.Dropout{}) },
		"AddRows":      func() { b.d.AddRows(wide.Tensor, wide) },
		"Activate":     func() { b.d.Activate(wide.Columns(0, 1), wide.Columns(1, 1), three.Part(0, 1), device.GELU) },
		"CrossEntropy": func() { b.d.CrossEntropy(three.Buffer, three.Buffer, wide, three, three.Buffer, 1) },
		"Unfold":       func() { b.d.Unfold(wide.Tensor, three, windows[0]) },
		"Sum":          func() { b.d.Sum(three.Buffer, three.Buffer) },
		"SumSquares":   func() { b.d.SumSquares(wide.Buffer, three, b.flat().pieces) },
		"Adam":         func() { b.d.Adam(device.Shard{Params: wide.Buffer, Grads: three}, device.Step{}) },
		"Upload":       func() { b.d.Upload(three.Buffer, make([]byte, 13)) },
		"Copy":         func() { b.d.Copy(three.Buffer, wide.Buffer) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					b.Errorf("%s took them", name)
				}
			}()
			call()
		}()
	}
}
