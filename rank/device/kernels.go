package device

// Device is memory, and the arithmetic that training needs over it.
type Device interface {
	Memory
	Kernels
}

// Kernels are queued like the operations of [Memory], and follow these rules:
//
//   - The tensors and matrices of one call have one type, except in Convert and
//     a [Shard]. A kernel computes in float32 or wider, and rounds to nearest
//     once, as it stores. What overflows becomes infinite.
//   - Operands are aligned only to their elements, and overlap only where a
//     comment allows it. A matrix is single, dense and not transposed, unless a
//     comment allows more. Any operand may have no rows.
//   - What is set is not read first, and a NaN that is read reaches the result.
//   - On one kind of device the same inputs always give the same bits.
//   - A kernel allocates only when it needs more scratch space than ever before.
//   - Operands that disagree are a bug, and panic.
type Kernels interface {
	Dense
	Attention
	Images
	Optimizers
	Checks
}

// Dense is the kernels that models share.
type Dense interface {
	// MatMul sets each matrix of c to the product of those of a and b, or adds
	// that to it. All may be batches or strided, and a and b transposed. The inner
	// dimension is at least 1.
	MatMul(c, a, b Matrix, accumulate bool)
	// Convert sets dst to scale·src, or adds that to it. Their types may differ,
	// and dst may be src.
	Convert(dst, src Tensor, scale float32, accumulate bool)
	// Combine sets y to drop(x + bias) + residual. The bias is one row. It and the
	// residual are optional, and y may be x or the residual.
	Combine(y, x Matrix, bias, residual Tensor, drop Dropout)
	// AddRows adds every row of x, which may be strided, to sum.
	AddRows(sum Tensor, x Matrix)
	// Activate sets y to f(x + bias).
	Activate(y, x Matrix, bias Tensor, f Activation)
	// ActivateGrad multiplies dy by f′(x + bias).
	ActivateGrad(dy, x Matrix, bias Tensor, f Activation)
	// LayerNorm sets y to each row of x, normalised, and sets n.Stats.
	LayerNorm(y, x Matrix, n Norm)
	// LayerNormGrad sets dx, and adds to dGain and dBias.
	LayerNormGrad(dx, dy, x Matrix, n Norm, dGain, dBias Tensor)
	// Gather sets row i of y to row index[i] of table, or adds that to it. The
	// index is int32, and in range.
	Gather(y, table Matrix, index Buffer, accumulate bool)
	// ScatterAdd adds row from[i] of x to row to[i] of table, for each i. Both are
	// int32 and in range, and to never falls, so the rows for one target are adjacent.
	ScatterAdd(table, x Matrix, to, from Buffer)
	// CrossEntropy scores each row of logits + bias against its int32 label. It
	// sets the row's loss, and its hit to 1 if the first greatest element is the
	// label's and else to 0, both float32. It then replaces the logits, which may
	// be strided, with scale times the gradient of the losses.
	CrossEntropy(losses, hits Buffer, logits Matrix, bias Tensor, labels Buffer, scale float32)
}

// Attention is what self-attention needs beside MatMul.
type Attention interface {
	// SplitHeads sets padded, [Count, Heads, Length, Cols/Heads], to packed + bias,
	// and to zero past each sequence's end. The bias is optional.
	SplitHeads(padded Tensor, packed Matrix, bias Tensor, s Sequences)
	// MergeHeads sets packed from padded, undoing SplitHeads.
	MergeHeads(packed Matrix, padded Tensor, s Sequences)
	// Softmax replaces each row of x, [Count, Heads, Length, Length], with the
	// softmax of scale times its first Keys elements, and then zeros. Scale is positive.
	Softmax(x Tensor, s Sequences, scale float32)
	// SoftmaxGrad replaces each row of dy with scale·y·(dy - Σ y·dy).
	SoftmaxGrad(dy, y Matrix, scale float32)
}

// Images is the kernels for images, which are [images, height, width, channels]:
// a matrix with a row for each pixel. A convolution is Unfold and then MatMul.
type Images interface {
	// Unfold sets patches, [Images, OutH, OutW, KernelH, KernelW, Channels], to what
	// the window covers of x at each of its places, and to zero outside x.
	Unfold(patches, x Tensor, w Window)
	// Fold is the gradient of Unfold. It sets each element of dx to the sum of the
	// patches' elements that stand for it, or adds that to it.
	Fold(dx, patches Tensor, w Window, accumulate bool)
	// MaxPool sets y, [Images, OutH, OutW, Channels], to the greatest element of x
	// under the window. It sets picks, a byte for each, to that element's place in
	// the window, row·KernelW + column: the first of equals, or the last NaN.
	MaxPool(y Tensor, picks Buffer, x Tensor, w Window)
	// MaxPoolGrad sets dx.
	MaxPoolGrad(dx, dy Tensor, picks Buffer, w Window)
	// BatchNorm sets y to each column of x, normalised, plus the optional
	// residual; and then, with n.ReLU, what is negative to zero. It sets n.Stats.
	BatchNorm(y, x Matrix, residual Tensor, n BatchNorm)
	// BatchNormGrad sets dx, and adds to dGain and dBias, for an n that is not
	// Frozen. With n.ReLU it first zeroes dy wherever y is zero, which leaves the
	// residual's gradient in dy.
	BatchNormGrad(dx, dy, x, y Matrix, n BatchNorm, dGain, dBias Tensor)
}

// Optimizers update the elements of a shard that its pieces cover. In all of
// them g is the gradient times GradScale, and decay is Decay in a piece that
// decays and else 0.
type Optimizers interface {
	// SGD uses M only if Momentum is not 0:
	//
	//	m = Momentum·m + g + decay·p
	//	p -= LR·m
	SGD(s Shard, step Step)
	// Adam first adds decay·p to g or, if Decoupled, multiplies p by 1 - LR·decay. Then:
	//
	//	m += (g - m)·Rate1
	//	v += (g² - v)·Rate2
	//	p -= LR · m·Unbias1 / (√v·Unbias2 + Eps)
	Adam(s Shard, step Step)
	// LAMBMoments updates m and v as Adam does without decay. With
	// u = m·Unbias1 / (√v·Unbias2 + Eps) + decay·p, it adds Σp² and Σu² to
	// norms, which holds that pair of float64 for each tensor.
	LAMBMoments(s Shard, step Step, norms Buffer)
	// LAMBApply takes LR·ratio·u from p, where ratio is √(Σp² / Σu²) by norms, or 1
	// if either sum is 0.
	LAMBApply(s Shard, step Step, norms Buffer)
}

// Checks reduce buffers to a few numbers. Their sums are taken in float64.
type Checks interface {
	// Sum adds the elements of x, which are float32, to total, which is one float64.
	Sum(total, x Buffer)
	// SumSquares adds the squares in each piece of x to its tensor's total, a float64.
	SumSquares(totals Buffer, x Tensor, pieces Pieces)
	// CountNonfinite adds the number of NaNs and infinities in each piece of x to
	// its tensor's count, a float64.
	CountNonfinite(counts Buffer, x Tensor, pieces Pieces)
	// Checksum reads x as uint32, and adds Σ uint64(x[i])·uint64(uint32(2i+1)) to
	// total, which is one uint64 and wraps. A change to any one word changes it.
	Checksum(total, x Buffer)
}
