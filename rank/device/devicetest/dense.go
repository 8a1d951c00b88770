package devicetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ringside/rank/device"
)

func matMul(b bench) {
	// operand gives matrices, stored either way with a gap after each row, and their elements.
	operand := func(batch, rows, cols, gap int, transposed bool) (device.Matrix, func(n, i, j int) float64) {
		if transposed {
			rows, cols = cols, rows
		}
		values := b.normal(batch * rows * (cols + gap))
		m := b.tensor(values).Matrices(batch, rows, cols+gap)
		if gap > 0 {
			m = m.Columns(gap, cols)
		}
		at := func(n, i, j int) float64 { return values[(n*rows+i)*(cols+gap)+gap+j] }
		if transposed {
			return m.T(), func(n, i, j int) float64 { return at(n, j, i) }
		}
		return m, at
	}
	for _, shape := range [][5]int{
		{1, 1, 1, 1, 0}, {1, 3, 5, 2, 0}, {1, 7, 1, 9, 2}, {1, 67, 13, 71, 0}, {1, 2, 600, 3, 1},
		{1, 16, 32, 64, 8}, {1, 5, 3, 1100, 0}, {1, 530, 4, 17, 3}, {6, 9, 2, 9, 0}, {3, 16, 33, 8, 0}, {1, 9, 260, 400, 0},
	} {
		for variant := range 8 {
			batch := shape[0]
			m := shape[1]
			k := shape[2]
			n := shape[3]
			gap := shape[4]
			accumulate := variant&4 != 0
			x, xAt := operand(batch, m, k, gap, variant&1 != 0)
			y, yAt := operand(batch, k, n, gap, variant&2 != 0)
			whole, _ := b.target(batch*m*(n+gap), accumulate)
			before, c := b.values(whole), whole.Matrices(batch, m, n+gap)
			if gap > 0 {
				c = c.Columns(0, n)
			}
			b.d.MatMul(c, x, y, accumulate)
			b.expect(fmt.Sprint("the product ", shape, variant), whole, 4e-6*math.Sqrt(float64(k)), func(i int) float64 {
				row, col := i/(n+gap), i%(n+gap)
				if col >= n {
					return before[i]
				}
				sum := total(k, func(p int) float64 { return xAt(row/m, row%m, p) * yAt(row/m, p, col) })
				if accumulate {
					sum += before[i]
				}
				return sum
			})
		}
	}
}

func convert(b bench) {
	for _, kind := range floatTypes {
		for _, n := range []int{0, 1, 77, device.MaxPiece + 5} {
			for _, accumulate := range []bool{false, true} {
				x := b.normal(n)
				dst, before := b.as(kind).target(n, accumulate)
				b.d.Convert(dst, b.tensor(x), 0.375, accumulate)
				b.expect("the scaled copy", dst, 2e-7, func(i int) float64 { return before[i] + 0.375*x[i] })
			}
		}
	}
	// Ties, the greatest finite values, subnormal ones, and what is not finite.
	edges := []float64{1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8, 65519, 65520, -1e30, math.MaxFloat32, 0x1p-24, 0x1p-25, 0x3p-25, math.Inf(-1), math.NaN()}
	dst := b.blank(len(edges))
	b.d.Convert(dst, b.as(device.Float32).tensor(edges), 1, false)
	b.d.Convert(dst, dst, -1, false)
	for i, got := range b.values(dst) {
		if want := -b.round(edges[i]); cmp.Compare(got, want) != 0 {
			b.Errorf("%v became %v, want %v", -edges[i], got, want)
		}
	}
}

func combine(b bench) {
	for _, shape := range shapes {
		for variant := range 8 {
			rows, cols := shape[0], shape[1]
			in, x := b.target(rows*cols, true)
			bias, biases := b.optional(cols, variant&1 != 0)
			residual, residuals := b.optional(rows*cols, variant&2 != 0)
			drop := device.Dropout{Rate: 0.25 * float32(variant/4), Key: b.random.Uint64()}
			y := []device.Tensor{b.blank(rows * cols), in, in, residual}[variant%4]
			if rows == 0 {
				y = in
			}
			b.d.Combine(y.Matrix(rows, cols), in.Matrix(rows, cols), bias, residual, drop)
			b.expect("the combination", y, 1e-6, func(i int) float64 {
				if drop.Hash(i) < drop.Threshold() {
					return residuals[i]
				}
				return (x[i]+biases[i%cols])/(1-float64(drop.Rate)) + residuals[i]
			})
		}
	}
}

func addRows(b bench) {
	for i, shape := range shapes {
		rows := shape[0]
		cols := shape[1]
		stride := shape[1] + i%2*3
		x := b.normal(rows * stride)
		sum, before := b.target(cols, true)
		b.d.AddRows(sum, b.tensor(x).Matrix(rows, stride).Columns(0, cols))
		b.expect("the sum of the rows", sum, 3e-5, func(col int) float64 {
			return before[col] + total(rows, func(row int) float64 { return x[row*stride+col] })
		})
	}
}

func activate(b bench) {
	for kind, f := range map[device.Activation]func(float64) float64{
		device.GELU: func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 },
		device.GELUTanh: func(x float64) float64 {
			return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
		},
		device.ReLU: func(x float64) float64 { return max(x, 0) },
		device.Tanh: math.Tanh,
	} {
		for _, shape := range shapes {
			rows, cols := shape[0], shape[1]
			x := b.normal(rows * cols)
			copy(x, []float64{6, -6, 20, -20, 200, -200})
			in := b.tensor(x).Matrix(rows, cols)
			y := b.blank(rows*cols).Matrix(rows, cols)
			bias, biases := b.target(cols, true)
			dy, before := b.target(rows*cols, true)
			b.d.Activate(y, in, bias, kind)
			b.d.ActivateGrad(dy.Matrix(rows, cols), in, bias, kind)
			b.expect(fmt.Sprint("activation ", kind), y.Tensor, 2e-6, func(i int) float64 { return f(x[i] + biases[i%cols]) })
			b.expect(fmt.Sprint("the gradient of activation ", kind), dy, 1e-5, func(i int) float64 {
				const h = 1e-7 // to the left only, where ReLU's slope at 0 is taken
				at := x[i] + biases[i%cols]
				return before[i] * (f(at) - f(at-h)) / h
			})
		}
	}
}

func gatherAndScatter(b bench) {
	const entries = 11
	for n, shape := range shapes {
		rows := shape[0]
		cols := shape[1]
		accumulate := n%2 == 0
		index := fill(rows, func(int) int32 { return min(b.random.Int32N(2*entries), entries-2) }) // one target has over half the rows
		table, known := b.target(entries*cols, true)
		y, before := b.target(rows*cols, accumulate)
		b.d.Gather(y.Matrix(rows, cols), table.Matrix(entries, cols), put(b, index), accumulate)
		b.expect("the gathered rows", y, 2e-7, func(i int) float64 { return before[i] + known[int(index[i/cols])*cols+i%cols] })

		x := b.normal(rows * cols)
		from := fill(rows, func(int) int32 { return b.random.Int32N(int32(rows)) })
		slices.Sort(index)
		b.d.ScatterAdd(table.Matrix(entries, cols), b.tensor(x).Matrix(rows, cols), put(b, index), put(b, from))
		for i, to := range index {
			for col := range cols {
				known[int(to)*cols+col] += x[int(from[i])*cols+col]
			}
		}
		b.expect("the table", table, 1e-5, func(i int) float64 { return known[i] })
	}
}

func crossEntropy(b bench) {
	const scale = 0.25
	for _, shape := range [][3]int{{1, 2, 2}, {2100, 3, 3}, {5, 37, 40}, {4, 3001, 3008}} {
		rows := shape[0]
		classes := shape[1]
		stride := shape[2]
		z, biases := b.normal(rows*stride), b.normal(classes)
		z[classes-1] = 256 // its exponential is beyond float32
		biases[1] = biases[0]
		if rows > 2 {
			z[stride] = 16
			z[stride+1] = 16
			z[2*stride] = 16
			z[2*stride+1] = 16 // ties
		}
		logit := func(row int) []float64 {
			return fill(classes, func(j int) float64 { return z[row*stride+j] + biases[j] })
		}
		labels := fill(rows, func(row int) int32 { return int32((row + classes - 1) % classes) })
		logSums := fill(rows, func(row int) float64 {
			l := logit(row)
			return math.Log(total(classes, func(j int) float64 { return math.Exp(l[j]) }))
		})
		losses := b.as(device.Float32).blank(rows)
		hits := b.as(device.Float32).blank(rows)
		logits := b.tensor(z)
		b.d.CrossEntropy(losses.Buffer, hits.Buffer, logits.Matrix(rows, stride).Columns(0, classes), b.tensor(biases), put(b, labels), scale)
		b.expect("the losses", losses, 2e-6, func(row int) float64 { return logSums[row] - logit(row)[labels[row]] })
		b.expect("the hits", hits, 0, func(row int) float64 {
			l := logit(row)
			return oneIf(slices.Index(l, slices.Max(l)) == int(labels[row]))
		})
		b.expect("the gradient", logits, 1e-6, func(i int) float64 {
			row, j := i/stride, i%stride
			if j >= classes {
				return z[i]
			}
			return scale * (math.Exp(z[i]+biases[j]-logSums[row]) - oneIf(j == int(labels[row])))
		})
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
