package cpu

import "ringside/rank/device"

// MatMul multiplies by zeros too, unlike BLAS: skipping them would hide a NaN.
func (k *kernels) MatMul(c, a, b device.Matrix, accumulate bool) {
	defer k.done()
	cs, as, bs := k.change(c.Tensor), k.read(a.Tensor), k.read(b.Tensor)
	aRow, aCol := a.Strides()
	left, sums := k.borrow(a.Cols), k.borrow(c.Cols)
	for n := range c.Batch {
		as, bs := as[n*a.Rows*a.Cols:], bs[n*b.Rows*b.Cols:]
		for i := range c.Rows {
			for p := range left {
				left[p] = as[i*aRow+p*aCol]
			}
			rowTimesMatrix(sums, left, bs, b)
			if out := row(cs, c, n*c.Rows+i); accumulate {
				add(out, sums)
			} else {
				copy(out, sums)
			}
		}
	}
}

func rowTimesMatrix(sums, left, bs []float32, b device.Matrix) {
	if b.Transposed {
		for j := range sums {
			sums[j] = dot(left, bs[j*b.Stride:])
		}
		return
	}
	clear(sums)
	for p, x := range left {
		for j, y := range bs[p*b.Stride:][:len(sums)] {
			sums[j] += x * y
		}
	}
}

func dot(x, y []float32) (sum float32) {
	for i, v := range y[:len(x)] {
		sum += x[i] * v
	}
	return sum
}
