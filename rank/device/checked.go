package device

// Checked wraps k with a check of the operands before each kernel, so that back ends
// need none. On a GPU, a wrong shape would silently corrupt memory. Calls with
// empty operands do not reach k.
func Checked(k Kernels) Kernels { return checked{k} }

type checked struct{ k Kernels }

func need(kernel string, agree bool) {
	if !agree {
		panic("device: the operands of " + kernel + " disagree in shape or type")
	}
}

func (t Tensor) float() bool { return t.Type == Float32 || t.Type == Float16 || t.Type == BFloat16 }

func (t Tensor) is(kind DType, count int) bool {
	return t.Type == kind && t.float() && t.size == count*kind.Size()
}

func (t Tensor) absentOr(kind DType, count int) bool { return t.size == 0 || t.is(kind, count) }

func (b Buffer) holds(kind DType, count int) bool { return b.size == count*kind.Size() }

// valid reports whether m's shape describes its buffer.
func (m Matrix) valid() bool {
	if m.Transposed {
		m = m.T()
	}
	if m.Batch*m.Rows == 0 {
		return m.is(m.Type, 0)
	}
	return (m.Stride == m.Cols || m.Stride > m.Cols && m.Batch == 1) && m.is(m.Type, (m.Batch*m.Rows-1)*m.Stride+m.Cols)
}

func (m Matrix) strided() bool { return m.valid() && m.Batch == 1 && !m.Transposed }

func (m Matrix) dense() bool { return m.strided() && m.Stride == m.Cols }

func (m Matrix) like(other Matrix) bool {
	return m.dense() && other.dense() && m.Type == other.Type && m.Rows == other.Rows && m.Cols == other.Cols
}

// hasRow reports whether t could be one of m's rows.
func (m Matrix) hasRow(t Tensor) bool { return t.is(m.Type, m.Cols) }

func (n Norm) fits(x Matrix, stats int) bool {
	return x.hasRow(n.Gain) && x.hasRow(n.Bias) && n.Stats.holds(Float32, 2*stats)
}

func (d checked) MatMul(c, a, b Matrix, accumulate bool) {
	need("MatMul", c.valid() && a.valid() && b.valid() && !c.Transposed && a.Type == c.Type && b.Type == c.Type &&
		a.Batch == c.Batch && b.Batch == c.Batch && c.Rows == a.Rows && a.Cols == b.Rows && b.Cols == c.Cols && a.Cols > 0)
	if c.size > 0 {
		d.k.MatMul(c, a, b, accumulate)
	}
}

func (d checked) Convert(dst, src Tensor, scale float32, accumulate bool) {
	need("Convert", dst.float() && src.float() && dst.Count() == src.Count())
	if dst.size > 0 {
		d.k.Convert(dst, src, scale, accumulate)
	}
}

func (d checked) Combine(y, x Matrix, bias, residual Tensor, drop Dropout) {
	need("Combine", y.like(x) && bias.absentOr(x.Type, x.Cols) && residual.absentOr(x.Type, x.Count()) && drop.Rate >= 0 && drop.Rate < 1)
	if y.size > 0 {
		d.k.Combine(y, x, bias, residual, drop)
	}
}

func (d checked) AddRows(sum Tensor, x Matrix) {
	need("AddRows", x.strided() && x.hasRow(sum))
	if x.size > 0 {
		d.k.AddRows(sum, x)
	}
}

func (d checked) Activate(y, x Matrix, bias Tensor, f Activation) {
	need("Activate", y.like(x) && x.hasRow(bias) && f <= Tanh)
	if y.size > 0 {
		d.k.Activate(y, x, bias, f)
	}
}

func (d checked) ActivateGrad(dy, x Matrix, bias Tensor, f Activation) {
	need("ActivateGrad", dy.like(x) && x.hasRow(bias) && f <= Tanh)
	if dy.size > 0 {
		d.k.ActivateGrad(dy, x, bias, f)
	}
}

func (d checked) LayerNorm(y, x Matrix, n Norm) {
	need("LayerNorm", y.like(x) && n.fits(x, x.Rows))
	if y.size > 0 {
		d.k.LayerNorm(y, x, n)
	}
}

func (d checked) LayerNormGrad(dx, dy, x Matrix, n Norm, dGain, dBias Tensor) {
	need("LayerNormGrad", dx.like(x) && dy.like(x) && n.fits(x, x.Rows) && x.hasRow(dGain) && x.hasRow(dBias))
	if dx.size > 0 {
		d.k.LayerNormGrad(dx, dy, x, n, dGain, dBias)
	}
}

func (d checked) Gather(y, table Matrix, index Buffer, accumulate bool) {
	need("Gather", y.dense() && table.dense() && y.Type == table.Type && y.Cols == table.Cols && index.holds(Int32, y.Rows))
	if y.size > 0 {
		d.k.Gather(y, table, index, accumulate)
	}
}

func (d checked) ScatterAdd(table, x Matrix, to, from Buffer) {
	need("ScatterAdd", x.dense() && table.dense() && x.Type == table.Type && x.Cols == table.Cols && to.size == from.size)
	if to.size > 0 {
		d.k.ScatterAdd(table, x, to, from)
	}
}

func (d checked) CrossEntropy(losses, hits Buffer, logits Matrix, bias Tensor, labels Buffer, scale float32) {
	need("CrossEntropy", logits.strided() && logits.hasRow(bias) &&
		losses.holds(Float32, logits.Rows) && hits.holds(Float32, logits.Rows) && labels.holds(Int32, logits.Rows))
	if logits.size > 0 {
		d.k.CrossEntropy(losses, hits, logits, bias, labels, scale)
	}
}

func (s Sequences) valid() bool {
	return s.Heads > 0 && s.Starts.holds(Int32, s.Count+1) && s.Keys.holds(Int32, s.Count)
}

func (s Sequences) relate(padded Tensor, packed Matrix) bool {
	return s.valid() && packed.dense() && packed.Cols%s.Heads == 0 && packed.Rows <= s.Count*s.Length &&
		padded.is(packed.Type, s.Count*s.Length*packed.Cols)
}

func (d checked) SplitHeads(padded Tensor, packed Matrix, bias Tensor, s Sequences) {
	need("SplitHeads", s.relate(padded, packed) && bias.absentOr(packed.Type, packed.Cols))
	if padded.size > 0 {
		d.k.SplitHeads(padded, packed, bias, s)
	}
}

func (d checked) MergeHeads(packed Matrix, padded Tensor, s Sequences) {
	need("MergeHeads", s.relate(padded, packed))
	if packed.size > 0 {
		d.k.MergeHeads(packed, padded, s)
	}
}

func (d checked) Softmax(x Tensor, s Sequences, scale float32) {
	need("Softmax", s.valid() && x.is(x.Type, s.Count*s.Heads*s.Length*s.Length) && scale > 0)
	if x.size > 0 {
		d.k.Softmax(x, s, scale)
	}
}

func (d checked) SoftmaxGrad(dy, y Matrix, scale float32) {
	need("SoftmaxGrad", dy.like(y))
	if dy.size > 0 {
		d.k.SoftmaxGrad(dy, y, scale)
	}
}

func (w Window) unfolds(patches, x Tensor) bool {
	return w.Stride > 0 && x.is(x.Type, w.Inputs()) && patches.is(x.Type, w.Places()*w.Patch())
}

// pools also requires the window to overlap the image at every position.
func (w Window) pools(y Tensor, picks Buffer, x Tensor) bool {
	return w.Stride > 0 && x.is(x.Type, w.Inputs()) && y.is(x.Type, w.Places()*w.Channels) && picks.size == y.Count() &&
		w.KernelH*w.KernelW <= 256 && w.PadH < w.KernelH && w.PadW < w.KernelW &&
		(w.OutH-1)*w.Stride-w.PadH < w.Height && (w.OutW-1)*w.Stride-w.PadW < w.Width
}

func (d checked) Unfold(patches, x Tensor, w Window) {
	need("Unfold", w.unfolds(patches, x))
	if patches.size > 0 {
		d.k.Unfold(patches, x, w)
	}
}

func (d checked) Fold(dx, patches Tensor, w Window, accumulate bool) {
	need("Fold", w.unfolds(patches, dx))
	if dx.size > 0 {
		d.k.Fold(dx, patches, w, accumulate)
	}
}

func (d checked) MaxPool(y Tensor, picks Buffer, x Tensor, w Window) {
	need("MaxPool", w.pools(y, picks, x))
	if y.size > 0 {
		d.k.MaxPool(y, picks, x, w)
	}
}

func (d checked) MaxPoolGrad(dx, dy Tensor, picks Buffer, w Window) {
	need("MaxPoolGrad", w.pools(dy, picks, dx))
	if dx.size > 0 {
		d.k.MaxPoolGrad(dx, dy, picks, w)
	}
}

func (d checked) BatchNorm(y, x Matrix, residual Tensor, n BatchNorm) {
	need("BatchNorm", y.like(x) && residual.absentOr(x.Type, x.Count()) && n.fits(x, x.Cols) && n.Running.holds(Float32, 2*x.Cols))
	if y.size > 0 {
		d.k.BatchNorm(y, x, residual, n)
	}
}

func (d checked) BatchNormGrad(dx, dy, x, y Matrix, n BatchNorm, dGain, dBias Tensor) {
	need("BatchNormGrad", dx.like(x) && dy.like(x) && y.like(x) && n.fits(x, x.Cols) && !n.Frozen && x.hasRow(dGain) && x.hasRow(dBias))
	if dx.size > 0 {
		d.k.BatchNormGrad(dx, dy, x, y, n, dGain, dBias)
	}
}

// valid reports whether the shard's buffers agree, for an optimizer with this many moments.
func (s Shard) valid(moments int) bool {
	n := s.Grads.Count()
	return s.Grads.float() && s.Pieces.End <= n && s.Params.holds(Float32, n) &&
		(moments < 1 || s.M.holds(Float32, n)) && (moments < 2 || s.V.holds(Float32, n)) &&
		(s.Working.absentOr(Float16, n) || s.Working.is(BFloat16, n))
}

// index reports whether b has room for the given number of float64 values per tensor.
func (p Pieces) index(b Buffer, each int) bool { return b.size >= p.Tensors*each*Float64.Size() }

func (d checked) SGD(s Shard, step Step) {
	need("SGD", s.valid(1) || step.Momentum == 0 && s.valid(0))
	if s.Pieces.Count() > 0 {
		d.k.SGD(s, step)
	}
}

func (d checked) Adam(s Shard, step Step) {
	need("Adam", s.valid(2))
	if s.Pieces.Count() > 0 {
		d.k.Adam(s, step)
	}
}

func (d checked) LAMBMoments(s Shard, step Step, norms Buffer) {
	need("LAMBMoments", s.valid(2) && s.Pieces.index(norms, 2))
	if s.Pieces.Count() > 0 {
		d.k.LAMBMoments(s, step, norms)
	}
}

func (d checked) LAMBApply(s Shard, step Step, norms Buffer) {
	need("LAMBApply", s.valid(2) && s.Pieces.index(norms, 2))
	if s.Pieces.Count() > 0 {
		d.k.LAMBApply(s, step, norms)
	}
}

func (d checked) Sum(total, x Buffer) {
	need("Sum", total.holds(Float64, 1))
	if x.size > 0 {
		d.k.Sum(total, x)
	}
}

func (d checked) SumSquares(totals Buffer, x Tensor, pieces Pieces) {
	need("SumSquares", x.float() && pieces.End <= x.Count() && pieces.index(totals, 1))
	if pieces.Count() > 0 {
		d.k.SumSquares(totals, x, pieces)
	}
}

func (d checked) CountNonfinite(counts Buffer, x Tensor, pieces Pieces) {
	need("CountNonfinite", x.float() && pieces.End <= x.Count() && pieces.index(counts, 1))
	if pieces.Count() > 0 {
		d.k.CountNonfinite(counts, x, pieces)
	}
}

func (d checked) Checksum(total, x Buffer) {
	need("Checksum", total.holds(Uint64, 1) && x.size%Uint32.Size() == 0)
	if x.size > 0 {
		d.k.Checksum(total, x)
	}
}
