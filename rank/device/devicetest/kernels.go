package devicetest

import (
	"math"
	"slices"

	"ringside/rank/device"
)

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

func (b bench) normal(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(b.random.NormFloat64())
	}
	return values
}

func (b bench) matrix(values []float32, rows, cols int) device.Matrix {
	return device.NewMatrix(put(b, values), rows, cols)
}

// expect fails unless each element is within tolerance of want, relatively where want is above 1.
func (b bench) expect(what string, buffer device.Buffer, tolerance float64, want func(i int) float64) {
	b.Helper()
	for i, got := range get[float32](b, buffer) {
		if w := want(i); !(math.Abs(float64(got)-w) <= tolerance*max(1, math.Abs(w))) {
			b.Fatalf("%s: element %d is %v, want %v", what, i, got, w)
		}
	}
}

func matMul(b bench) {
	// operand gives a matrix, stored either way, and its element at a row and column.
	operand := func(rows, cols int, transposed bool) (device.Matrix, func(i, j int) float64) {
		values := b.normal(rows * cols)
		if transposed {
			return b.matrix(values, cols, rows).T(), func(i, j int) float64 { return float64(values[j*rows+i]) }
		}
		return b.matrix(values, rows, cols), func(i, j int) float64 { return float64(values[i*cols+j]) }
	}
	for _, shape := range [][3]int{{1, 1, 1}, {3, 5, 2}, {7, 1, 9}, {67, 13, 71}, {2, 131, 3}} {
		for variant := range 8 {
			m, k, n, accumulate := shape[0], shape[1], shape[2], variant&4 != 0
			x, xAt := operand(m, k, variant&1 != 0)
			y, yAt := operand(k, n, variant&2 != 0)
			before := b.normal(m * n)
			if !accumulate {
				before[0] = nan // what is overwritten must not be read
			}
			c := b.matrix(before, m, n)
			b.d.MatMul(c, x, y, accumulate)
			b.expect("the product", c.Buffer, 2e-5, func(i int) (sum float64) {
				if accumulate {
					sum = float64(before[i])
				}
				for p := range k {
					sum += xAt(i/n, p) * yAt(p, i%n)
				}
				return sum
			})
		}
	}
}

func matMulSpreadsNaNThroughZeros(b bench) {
	c := b.matrix([]float32{0}, 1, 1)
	b.d.MatMul(c, b.matrix([]float32{0, 1}, 1, 2), b.matrix([]float32{inf, 1}, 2, 1), false)
	if got := get[float32](b, c.Buffer)[0]; !math.IsNaN(float64(got)) {
		b.Errorf("0·Inf + 1 is %v, want NaN", got)
	}
}

func biasAndItsGradient(b bench) {
	for _, shape := range [][2]int{{1, 1}, {33, 5}, {3, 2500}} {
		rows, cols := shape[0], shape[1]
		x, bias := b.normal(rows*cols), b.normal(cols)
		y, sum := b.matrix(x, rows, cols), put(b, bias)
		b.d.AddRows(sum, y)
		b.expect("the sum of the rows", sum, 1e-5, func(col int) float64 {
			total := float64(bias[col])
			for row := range rows {
				total += float64(x[row*cols+col])
			}
			return total
		})
		b.d.AddBias(y, put(b, bias))
		b.expect("the biased rows", y.Buffer, 1e-6, func(i int) float64 { return float64(x[i]) + float64(bias[i%cols]) })
	}
}

func crossEntropy(b bench) {
	const scale = 0.25
	for _, shape := range [][2]int{{1, 2}, {2100, 3}, {5, 37}} {
		rows, classes := shape[0], shape[1]
		z, labels := b.normal(rows*classes), make([]int32, rows)
		z[classes-1] = 300 // its exponential is beyond float32
		logSums := make([]float64, rows)
		for row := range rows {
			labels[row] = int32(row % classes)
			for _, logit := range z[row*classes:][:classes] {
				logSums[row] += math.Exp(float64(logit))
			}
			logSums[row] = math.Log(logSums[row])
		}
		losses, grad := put(b, b.normal(rows)), b.matrix(b.normal(rows*classes), rows, classes)
		b.d.CrossEntropy(losses, grad, b.matrix(z, rows, classes), put(b, labels), scale)
		b.expect("the losses", losses, 1e-6, func(row int) float64 {
			return scale * (logSums[row] - float64(z[row*classes+int(labels[row])]))
		})
		b.expect("the gradient", grad.Buffer, 1e-6, func(i int) float64 {
			p := math.Exp(float64(z[i]) - logSums[i/classes])
			if i%classes == int(labels[i/classes]) {
				p--
			}
			return scale * p
		})
	}
}

func sums(b bench) {
	for _, n := range []int{0, 1, 255, 256, 257, 65536, 65537, 200003} {
		x := b.normal(n)
		if n == 1 {
			x[0] = 3e38 // its square is beyond float32
		}
		want := []float64{1, 2}
		totals := put(b, want)
		for _, v := range x {
			want[0] += float64(v)
			want[1] += float64(v) * float64(v)
		}
		buffer := put(b, x)
		b.d.Sum(totals.Slice(0, 8), buffer)
		b.d.SumSquares(totals.Slice(8, 8), buffer)
		got := get[float64](b, totals)
		if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) <= 1e-10*max(1, math.Abs(w)) }) {
			b.Errorf("%d elements and their squares add up to %v, want %v", n, got, want)
		}
	}
}

func countNonfinite(b bench) {
	finite := []float32{0, math.MaxFloat32, -math.MaxFloat32, math.SmallestNonzeroFloat32}
	nonfinite := []float32{nan, inf, -inf, math.Float32frombits(0xff800001)}
	for range 20 {
		var x []float32
		var ends []int64
		want := make([]float64, 1+b.random.IntN(9))
		counts := put(b, slices.Repeat([]float64{1}, len(want)))
		for segment := range want {
			want[segment] = 1
			for range []int{0, 1, 2, 1500}[b.random.IntN(4)] {
				values := finite
				if b.random.IntN(2) == 0 {
					values = nonfinite
					want[segment]++
				}
				x = append(x, values[b.random.IntN(4)])
			}
			ends = append(ends, int64(len(x)))
		}
		b.d.CountNonfinite(counts, put(b, x), put(b, ends))
		if got := get[float64](b, counts); !slices.Equal(got, want) {
			b.Fatalf("segments that end at %v have counts %v, want %v", ends, got, want)
		}
	}
}

func adam(b bench) {
	const n = 2500
	step := device.AdamStep{Rate1: 0.125, Rate2: 0.0625, Size: 0.5, Unbias2: 3, Eps: 0.25, Decay: 0.375}
	p, g, m, v := b.normal(n), b.normal(n), b.normal(n), b.normal(n)
	for i := range v {
		v[i] *= v[i]
	}
	params, first, second := put(b, p), put(b, m), put(b, v)
	b.d.Adam(params, put(b, g), first, second, step)
	grad := func(i int) float64 { return float64(g[i]) + 0.375*float64(p[i]) }
	wantM := func(i int) float64 { return 0.875*float64(m[i]) + 0.125*grad(i) }
	wantV := func(i int) float64 { return 0.9375*float64(v[i]) + 0.0625*grad(i)*grad(i) }
	b.expect("the first moment", first, 1e-6, wantM)
	b.expect("the second moment", second, 1e-6, wantV)
	b.expect("the parameters", params, 2e-6, func(i int) float64 { return float64(p[i]) - 0.5*wantM(i)/(3*math.Sqrt(wantV(i))+0.25) })
}

func operandsOfTheWrongShapeAreRefused(b bench) {
	wide, three := b.matrix(b.normal(6), 2, 3), put(b, b.normal(3))
	for name, call := range map[string]func(){
		"MatMul":       func() { b.d.MatMul(wide, wide, wide, false) },
		"AddBias":      func() { b.d.AddBias(wide, three.Slice(0, 8)) },
		"AddRows":      func() { b.d.AddRows(wide.Buffer, wide) },
		"CrossEntropy": func() { b.d.CrossEntropy(three, wide, wide, three, 1) },
		"Sum":          func() { b.d.Sum(three, three) },
		"Adam":         func() { b.d.Adam(wide.Buffer, three, three, three, device.AdamStep{}) },
		"Upload":       func() { b.d.Upload(three, make([]byte, 13)) },
		"Copy":         func() { b.d.Copy(three, wide.Buffer) },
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
