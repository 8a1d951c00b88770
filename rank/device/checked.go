package device

// Checked returns k with a check of the operands' shapes before each kernel, so
// that back ends need none: on a GPU a wrong shape would corrupt memory unseen.
func Checked(k Kernels) Kernels { return checked{k} }

type checked struct{ k Kernels }

func need(kernel string, agree bool) {
	if !agree {
		panic("device: the operands of " + kernel + " disagree in shape")
	}
}

func (d checked) MatMul(c, a, b Matrix, accumulate bool) {
	need("MatMul", !c.Transposed && c.Rows == a.Rows && a.Cols == b.Rows && b.Cols == c.Cols)
	d.k.MatMul(c, a, b, accumulate)
}

func (d checked) AddBias(y Matrix, bias Buffer) {
	need("AddBias", !y.Transposed && bias.Floats() == y.Cols)
	d.k.AddBias(y, bias)
}

func (d checked) AddRows(sum Buffer, x Matrix) {
	need("AddRows", !x.Transposed && sum.Floats() == x.Cols)
	d.k.AddRows(sum, x)
}

func (d checked) CrossEntropy(losses Buffer, grad, logits Matrix, labels Buffer, scale float32) {
	need("CrossEntropy", !grad.Transposed && !logits.Transposed && grad.Rows == logits.Rows && grad.Cols == logits.Cols &&
		losses.Floats() == logits.Rows && labels.size == logits.Rows*Int32.Size())
	d.k.CrossEntropy(losses, grad, logits, labels, scale)
}

func (d checked) Sum(total, x Buffer) {
	need("Sum", total.size == Float64.Size())
	d.k.Sum(total, x)
}

func (d checked) SumSquares(total, x Buffer) {
	need("SumSquares", total.size == Float64.Size())
	d.k.SumSquares(total, x)
}

func (d checked) CountNonfinite(counts, x, ends Buffer) {
	need("CountNonfinite", counts.size == ends.size && ends.size > 0)
	d.k.CountNonfinite(counts, x, ends)
}

func (d checked) Adam(params, grads, m, v Buffer, step AdamStep) {
	need("Adam", grads.size == params.size && m.size == params.size && v.size == params.size)
	d.k.Adam(params, grads, m, v, step)
}
