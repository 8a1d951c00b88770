//go:build cuda

package cuda

import "ringside/rank/device"

const (
	// run is the elements of a flat buffer that one block takes at a time.
	run = 4096
	// chunk is the rows that one team of ScatterAdd adds, one after another.
	chunk = 32
	// A column sum is split to occupy about sliceThreads threads, with at least sliceRows rows each.
	sliceThreads, sliceRows = 1 << 16, 8
	// sumsBytes is the size of Sums in kernels/columns.h.
	sumsBytes = 64
)

// kernels implements [device.Kernels], for operands that have been checked, with cuBLAS and kernels/kernels.cu.
type kernels struct {
	*launcher
	blas
	space device.Buffer
}

// scratch returns space for one kernel's output to the next. Queued work may still use
// an earlier, smaller buffer, so that is not freed. Doubling bounds the waste.
func (k *kernels) scratch(size int) device.Buffer {
	if size > k.space.Len() {
		space, err := k.device.Alloc(max(size, 2*k.space.Len()))
		if err != nil {
			k.device.fail(err)
			return device.GPUBuffer(0, size) // nothing more is launched
		}
		k.space = space
	}
	return k.space.Slice(0, size)
}

func rowsOf(m device.Matrix) grid { return overRows(m.Rows, m.Cols) }

func overRuns(count int) grid { return overRows(ceilDiv(count, run), min(count, run)) }

func overPieces(p device.Pieces) grid { return grid{p.Count(), threadsPerBlock} }

// slice cuts x's rows for a sum down its columns. It also gives room for two rows of float32.
func (k *kernels) slice(x device.Matrix) (s columnSlices, totals device.Buffer) {
	s.quads = ceilDiv(x.Cols, 4)
	s.count = min(ceilDiv(x.Rows, sliceRows), ceilDiv(sliceThreads, s.quads))
	sums := s.count * s.quads * sumsBytes
	rows := 2 * x.Cols * device.Float32.Size()
	space := k.scratch(sums + rows)
	s.sums = address(space)
	return s, space.Slice(sums, rows)
}

func (s columnSlices) filling() grid { return grid{s.count * s.quads, 1} }
func (s columnSlices) adding() grid  { return grid{s.quads, lanesFor(s.count / 4)} }

func (k *kernels) Convert(dst, src device.Tensor, scale float32, accumulate bool) {
	k.launch("convert", overRuns(dst.Count()), dst, src, dst.Count(), run, scale, accumulate)
}

func (k *kernels) Combine(y, x device.Matrix, bias, residual device.Tensor, drop device.Dropout) {
	k.launch("combine", rowsOf(x), y.Tensor, x, bias, residual, drop.Key, drop.Threshold(), 1/(1-drop.Rate))
}

func (k *kernels) AddRows(sum device.Tensor, x device.Matrix) {
	s, _ := k.slice(x)
	k.launch("slice_moments", s.filling(), s, x)
	k.launch("add_columns", s.adding(), s, x.Cols, sum, device.Tensor{}, device.Buffer{})
}

func (k *kernels) Activate(y, x device.Matrix, bias device.Tensor, f device.Activation) {
	k.launch("activate", rowsOf(x), y.Tensor, x, bias, f)
}

func (k *kernels) ActivateGrad(dy, x device.Matrix, bias device.Tensor, f device.Activation) {
	k.launch("activate_grad", rowsOf(x), dy.Tensor, x, bias, f)
}

func (k *kernels) LayerNorm(y, x device.Matrix, n device.Norm) {
	k.launch("layer_norm", rowsOf(x), y.Tensor, x, n, n.Eps)
}

func (k *kernels) LayerNormGrad(dx, dy, x device.Matrix, n device.Norm, dGain, dBias device.Tensor) {
	s, _ := k.slice(x)
	k.launch("slice_layer_norm_grad", s.filling(), s, dy.Tensor, x, n.Stats)
	k.launch("add_columns", s.adding(), s, x.Cols, dGain, dBias, device.Buffer{})
	k.launch("layer_norm_grad", rowsOf(x), dx.Tensor, dy.Tensor, x, n)
}

func (k *kernels) Gather(y, table device.Matrix, index device.Buffer, accumulate bool) {
	k.launch("gather", rowsOf(y), y, table.Tensor, index, accumulate)
}

func (k *kernels) ScatterAdd(table, x device.Matrix, to, from device.Buffer) {
	s := scatter{to: address(to), from: address(from), count: to.Len() / device.Int32.Size(), chunk: chunk}
	chunks := ceilDiv(s.count, chunk)
	carries := k.scratch(chunks * x.Cols * device.Float32.Size())
	k.launch("scatter_carry", overRows(chunks, x.Cols), carries, x, s)
	k.launch("scatter_add", overRows(s.count, x.Cols), table.Tensor, carries, x, s)
}

func (k *kernels) CrossEntropy(losses, hits device.Buffer, logits device.Matrix, bias device.Tensor, labels device.Buffer, scale float32) {
	k.launch("cross_entropy", rowsOf(logits), losses, hits, logits, bias, labels, scale)
}

func overTokens(s device.Sequences, cols int) grid { return overRows(s.Count*s.Heads*s.Length, cols) }

func (k *kernels) SplitHeads(padded device.Tensor, packed device.Matrix, bias device.Tensor, s device.Sequences) {
	size := packed.Cols / s.Heads
	k.launch("split_heads", overTokens(s, size), padded, packed.Tensor, bias, s, size)
}

func (k *kernels) MergeHeads(packed device.Matrix, padded device.Tensor, s device.Sequences) {
	size := packed.Cols / s.Heads
	k.launch("merge_heads", overTokens(s, size), packed.Tensor, padded, s, size)
}

func (k *kernels) Softmax(x device.Tensor, s device.Sequences, scale float32) {
	k.launch("softmax", overTokens(s, s.Length), x, s, scale)
}

func (k *kernels) SoftmaxGrad(dy, y device.Matrix, scale float32) {
	k.launch("softmax_grad", rowsOf(y), dy.Tensor, y, scale)
}

// overPixels has a team for each of t's rows of channels.
func overPixels(t device.Tensor, w device.Window) grid {
	return overRows(t.Count()/w.Channels, w.Channels)
}

func (k *kernels) Unfold(patches, x device.Tensor, w device.Window) {
	k.launch("unfold", overPixels(patches, w), patches, x, w)
}

func (k *kernels) Fold(dx, patches device.Tensor, w device.Window, accumulate bool) {
	k.launch("fold", overPixels(dx, w), dx, patches, w, accumulate)
}

func (k *kernels) MaxPool(y device.Tensor, picks device.Buffer, x device.Tensor, w device.Window) {
	k.launch("max_pool", overPixels(y, w), y, picks, x, w)
}

func (k *kernels) MaxPoolGrad(dx, dy device.Tensor, picks device.Buffer, w device.Window) {
	k.launch("max_pool_grad", overPixels(dx, w), dx, dy, picks, w)
}

func (k *kernels) BatchNorm(y, x device.Matrix, residual device.Tensor, n device.BatchNorm) {
	s, _ := k.slice(x)
	if n.Frozen {
		s.count = 0
	}
	k.launch("slice_moments", s.filling(), s, x)
	k.launch("batch_norm_stats", s.adding(), s, x.Rows, x.Cols, n.Stats, n.Running, n.Momentum, n.Eps)
	k.launch("batch_norm", rowsOf(x), y.Tensor, x, residual, n.Norm, n.ReLU)
}

func (k *kernels) BatchNormGrad(dx, dy, x, y device.Matrix, n device.BatchNorm, dGain, dBias device.Tensor) {
	if !n.ReLU {
		y = device.Matrix{}
	}
	s, totals := k.slice(x)
	k.launch("slice_batch_norm_grad", s.filling(), s, dy.Tensor, x, y.Tensor, n.Stats)
	k.launch("add_columns", s.adding(), s, x.Cols, dGain, dBias, totals)
	k.launch("batch_norm_grad", rowsOf(x), dx.Tensor, dy.Tensor, x, n.Norm, totals, 1/float32(x.Rows))
}

func (k *kernels) SGD(s device.Shard, step device.Step) {
	k.launch("sgd", overPieces(s.Pieces), s, step)
}

func (k *kernels) Adam(s device.Shard, step device.Step) {
	k.launch("adam", overPieces(s.Pieces), s, step)
}

func (k *kernels) LAMBMoments(s device.Shard, step device.Step, norms device.Buffer) {
	k.sumPieces("lamb_moments", norms, 2, s.Pieces, s, step)
}

func (k *kernels) LAMBApply(s device.Shard, step device.Step, norms device.Buffer) {
	k.launch("lamb_apply", overPieces(s.Pieces), norms, s, step)
}

// sumPieces runs a kernel that produces the given number of sums per piece, and adds them to the tensors' totals.
func (k *kernels) sumPieces(kernel string, totals device.Buffer, each int, pieces device.Pieces, first, second any) {
	sums := k.scratch(pieces.Count() * each * device.Float64.Size())
	k.launch(kernel, overPieces(pieces), sums, first, second)
	k.launch("add_pieces", grid{pieces.Count(), warp}, totals, sums, pieces.Table, each)
}

func (k *kernels) SumSquares(totals device.Buffer, x device.Tensor, pieces device.Pieces) {
	k.sumPieces("sum_squares", totals, 1, pieces, x, pieces.Table)
}

func (k *kernels) CountNonfinite(counts device.Buffer, x device.Tensor, pieces device.Pieces) {
	k.sumPieces("count_nonfinite", counts, 1, pieces, x, pieces.Table)
}

func (k *kernels) Sum(total, x device.Buffer) {
	count := x.Len() / device.Float32.Size()
	runs := overRuns(count)
	sums := k.scratch(runs.items * device.Float64.Size())
	k.launch("sum_runs", runs, sums, x, count, run)
	k.launch("add_runs", grid{1, lanesFor(runs.items)}, total, sums, runs.items)
}

func (k *kernels) Checksum(total, x device.Buffer) {
	count := x.Len() / device.Uint32.Size()
	k.launch("checksum", overRuns(count), total, x, count, run)
}
