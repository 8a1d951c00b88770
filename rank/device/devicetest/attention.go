package devicetest

import (
	"math"

	"ringside/rank/device"
)

// sequences describes rows of these lengths. In every other one the last token is not attended to.
func (b bench) sequences(heads, padded int, lengths ...int32) (s device.Sequences, starts, keys []int32) {
	starts = []int32{0}
	for i, n := range lengths {
		starts = append(starts, starts[i]+n)
		keys = append(keys, max(n-int32(i%2), 1))
	}
	return device.Sequences{Count: len(lengths), Heads: heads, Length: padded, Starts: put(b, starts), Keys: put(b, keys)}, starts, keys
}

func heads(b bench) {
	for n, lengths := range [][]int32{{1}, {7, 7}, {3, 7, 1, 5}, {2, 6}} {
		size := []int{1, 64, 2, 19}[n]
		s, starts, _ := b.sequences(1+n, 7, lengths...)
		rows, cols := int(starts[s.Count]), s.Heads*size
		x := b.normal(rows * cols)
		padded := b.blank(s.Count * s.Length * cols)
		back := b.blank(rows * cols)
		bias, biases := b.optional(cols, n != 2)
		b.d.SplitHeads(padded, b.tensor(x).Matrix(rows, cols), bias, s)
		b.expect("the heads", padded, 2e-7, func(i int) float64 {
			sequence := i / (s.Length * cols)
			token := i / size % s.Length
			col := i/(size*s.Length)%s.Heads*size + i%size
			if token >= int(lengths[sequence]) {
				return 0
			}
			return x[(int(starts[sequence])+token)*cols+col] + biases[col]
		})
		b.d.MergeHeads(back.Matrix(rows, cols), padded, s)
		b.expect("the merged heads", back, 2e-7, func(i int) float64 { return x[i] + biases[i%cols] })
	}
}

func softmax(b bench) {
	const scale = 0.75
	for _, length := range []int32{1, 5, 32, 70} {
		s, _, keys := b.sequences(2, int(length), length, length, (length+1)/2)
		rows, cols := s.Count*s.Heads*s.Length, s.Length
		x := b.normal(rows * cols)
		x[0] = 256 // its exponential is beyond float32
		probs := b.tensor(x)
		b.d.Softmax(probs, s, scale)
		b.expect("the probabilities", probs, 1e-6, func(i int) float64 {
			attended := int(keys[i/(s.Heads*cols*cols)])
			if i%cols >= attended {
				return 0
			}
			return math.Exp(scale*x[i]) / total(attended, func(j int) float64 { return math.Exp(scale * x[i-i%cols+j]) })
		})
		y := b.values(probs)
		grad, dy := b.target(rows*cols, true)
		b.d.SoftmaxGrad(grad.Matrix(rows, cols), probs.Matrix(rows, cols), scale)
		b.expect("the gradient", grad, 1e-6, func(i int) float64 {
			first := i - i%cols
			return scale * y[i] * (dy[i] - total(cols, func(j int) float64 { return y[first+j] * dy[first+j] }))
		})
	}
}
