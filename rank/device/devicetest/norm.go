package devicetest

import (
	"math"

	"ringside/rank/device"
)

const normEps = 0x1p-7

// normalised is a matrix's groups, which are its rows or its columns, each brought to mean 0 and variance 1.
type normalised struct {
	x              []float64
	size           int // of a group
	group          func(i int) int
	mean, variance []float64
}

func normalise(x []float64, groups, size int, group func(i int) int) normalised {
	n := normalised{x: x, size: size, group: group}
	n.mean = n.average(groups, func(i int) float64 { return x[i] })
	n.variance = n.average(groups, func(i int) float64 { return math.Pow(x[i]-n.mean[group(i)], 2) })
	return n
}

func (n normalised) average(groups int, term func(i int) float64) []float64 {
	means := make([]float64, groups)
	for i := range n.x {
		means[n.group(i)] += term(i) / float64(n.size)
	}
	return means
}

func (n normalised) scale(group int) float64 { return 1 / math.Sqrt(n.variance[group]+normEps) }

func (n normalised) unit(i int) float64 { return (n.x[i] - n.mean[n.group(i)]) * n.scale(n.group(i)) }

func (n normalised) stat(i int) float64 {
	if i < len(n.mean) {
		return n.mean[i]
	}
	return n.scale(i - len(n.mean))
}

// expectGrads runs a backward kernel, whose incoming gradient is dy.
func (n normalised) expectGrads(b bench, gains, dy []float64, kernel func(dx, dGain, dBias device.Tensor)) {
	b.Helper()
	cols := len(gains)
	dx := b.blank(len(dy))
	dGain, gainBefore := b.target(cols, true)
	dBias, biasBefore := b.target(cols, true)
	kernel(dx, dGain, dBias)
	dUnit := func(i int) float64 { return dy[i] * gains[i%cols] }
	mean, along := n.average(len(n.mean), dUnit), n.average(len(n.mean), func(i int) float64 { return dUnit(i) * n.unit(i) })
	b.expect("the input's gradient", dx, 2e-5, func(i int) float64 {
		g := n.group(i)
		return n.scale(g) * (dUnit(i) - mean[g] - n.unit(i)*along[g])
	})
	b.expect("the gain's gradient", dGain, 2e-4, func(j int) float64 {
		return gainBefore[j] + total(len(dy)/cols, func(r int) float64 { return dy[r*cols+j] * n.unit(r*cols+j) })
	})
	b.expect("the bias's gradient", dBias, 3e-5, func(j int) float64 {
		return biasBefore[j] + total(len(dy)/cols, func(r int) float64 { return dy[r*cols+j] })
	})
}

// offCentre draws values whose mean dwarfs their spread, which E[x²] - E[x]² in float32 gets wrong.
func (b bench) offCentre(n int) []float64 {
	return fill(n, func(int) float64 { return b.round(12 + b.random.NormFloat64()) })
}

func layerNorm(b bench) {
	for _, shape := range shapes {
		rows, cols := shape[0], shape[1]
		x := b.offCentre(rows * cols)
		gains := b.normal(cols)
		biases := b.normal(cols)
		dy := b.normal(rows * cols)
		want := normalise(x, rows, cols, func(i int) int { return i / cols })
		stats := b.as(device.Float32).blank(2 * rows)
		n := device.Norm{Gain: b.tensor(gains), Bias: b.tensor(biases), Stats: stats.Buffer, Eps: normEps}
		in, y := b.tensor(x).Matrix(rows, cols), b.blank(rows*cols)
		b.d.LayerNorm(y.Matrix(rows, cols), in, n)
		b.expect("the statistics", stats, 4e-6, want.stat)
		b.expect("the output", y, 2e-5, func(i int) float64 { return want.unit(i)*gains[i%cols] + biases[i%cols] })
		want.expectGrads(b, gains, dy, func(dx, dGain, dBias device.Tensor) {
			b.d.LayerNormGrad(dx.Matrix(rows, cols), b.tensor(dy).Matrix(rows, cols), in, n, dGain, dBias)
		})
	}
}

func batchNorm(b bench) {
	for _, shape := range [][2]int{{1, 3}, {33, 5}, {16, 131}, {700, 16}, {1500, 2}} {
		for variant := range 6 {
			rows, cols := shape[0], shape[1]
			x := b.offCentre(rows * cols)
			gains := b.normal(cols)
			biases := b.normal(cols)
			residual, residuals := b.optional(rows*cols, variant%3 == 0)
			want := normalise(x, cols, rows, func(i int) int { return i % cols })
			was := b.offCentre(2 * cols)
			stats := b.as(device.Float32).blank(2 * cols)
			running := b.as(device.Float32).tensor(was)
			n := device.BatchNorm{
				Norm:    device.Norm{Gain: b.tensor(gains), Bias: b.tensor(biases), Stats: stats.Buffer, Eps: normEps},
				Running: running.Buffer, Momentum: 0.125 * float32(min(variant, 1)), Frozen: variant >= 4, ReLU: variant%2 == 0,
			}
			if n.Frozen {
				want.mean = was[:cols]
				want.variance = was[cols:]
			}
			in := b.tensor(x).Matrix(rows, cols)
			y := b.blank(rows*cols).Matrix(rows, cols)
			b.d.BatchNorm(y, in, residual, n)
			b.expect("the statistics", stats, 4e-6, want.stat)
			b.expect("the running statistics", running, 2e-6, func(i int) float64 {
				switch {
				case n.Frozen:
					return was[i]
				case i < cols:
					return was[i] + float64(n.Momentum)*(want.mean[i]-was[i])
				}
				return was[i] + float64(n.Momentum)*(want.variance[i-cols]*float64(rows)/float64(max(rows-1, 1))-was[i])
			})
			b.expect("the output", y.Tensor, 2e-5, func(i int) float64 {
				out := want.unit(i)*gains[i%cols] + biases[i%cols] + residuals[i]
				if n.ReLU {
					return max(out, 0)
				}
				return out
			})
			if n.Frozen {
				continue
			}
			dOut, dy := b.target(rows*cols, true)
			for i, out := range b.values(y.Tensor) {
				dy[i] *= oneIf(!n.ReLU || out != 0)
			}
			want.expectGrads(b, gains, dy, func(dx, dGain, dBias device.Tensor) {
				b.d.BatchNormGrad(dx.Matrix(rows, cols), dOut.Matrix(rows, cols), in, y, n, dGain, dBias)
			})
			b.expect("the residual's gradient", dOut, 0, func(i int) float64 { return dy[i] })
		}
	}
}
