package cpu

import "ringside/rank/device"

// eachHead visits each head of each token, with its offsets in the padded and packed layouts, and its first column.
func eachHead(s device.Sequences, cols int, visit func(padded, packed, col int)) {
	starts, size := ints(s.Starts), cols/s.Heads
	for n := range s.Count {
		for head := range s.Heads {
			for token := range int(starts[n+1] - starts[n]) {
				visit(((n*s.Heads+head)*s.Length+token)*size, (int(starts[n])+token)*cols+head*size, head*size)
			}
		}
	}
}

func (k *kernels) SplitHeads(padded device.Tensor, packed device.Matrix, bias device.Tensor, s device.Sequences) {
	defer k.done()
	in := k.read(packed.Tensor)
	biases := k.read(bias)
	out := k.set(padded)
	size := packed.Cols / s.Heads
	if packed.Rows < s.Count*s.Length {
		clear(out)
	}
	eachHead(s, packed.Cols, func(to, from, col int) {
		if biases != nil {
			k.loops.Add(out[to:][:size], in[from:][:size], biases[col:][:size])
		} else {
			copy(out[to:], in[from:][:size])
		}
	})
}

func (k *kernels) MergeHeads(packed device.Matrix, padded device.Tensor, s device.Sequences) {
	defer k.done()
	in := k.read(padded)
	out := k.set(packed.Tensor)
	size := packed.Cols / s.Heads
	eachHead(s, packed.Cols, func(from, to, _ int) { copy(out[to:], in[from:][:size]) })
}

func (k *kernels) Softmax(x device.Tensor, s device.Sequences, scale float32) {
	defer k.done()
	xs, rows := k.change(x), s.Heads*s.Length
	for n, keys := range ints(s.Keys) {
		for i := range rows {
			z := xs[(n*rows+i)*s.Length:][:s.Length]
			clear(z[keys:])
			z = z[:keys]
			k.loops.Scale(z, z, float32(1/k.loops.Exp(z, k.loops.Max(z), scale)))
		}
	}
}

func (k *kernels) SoftmaxGrad(dy, y device.Matrix, scale float32) {
	defer k.done()
	ys, dys := k.read(y.Tensor), k.change(dy.Tensor)
	for i := range y.Rows {
		p, d := row(ys, y, i), row(dys, dy, i)
		k.loops.SoftmaxGrad(d, p, scale, k.loops.Dot(p, d))
	}
}
