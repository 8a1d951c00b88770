package device

// Device is memory, and the arithmetic that training needs over it.
type Device interface {
	Memory
	Kernels
}

// Kernels are queued like the operations of [Memory]. Elements are float32
// unless a comment says otherwise. On one kind of device the same inputs always
// give the same bits. Operands whose shapes disagree are a bug, and panic.
type Kernels interface {
	// MatMul sets c to a·b, or adds a·b to it. Only a and b may be transposed.
	MatMul(c, a, b Matrix, accumulate bool)
	// AddBias adds bias to every row of y.
	AddBias(y Matrix, bias Buffer)
	// AddRows adds every row of x to sum. It is the gradient of AddBias.
	AddRows(sum Buffer, x Matrix)
	// CrossEntropy sets losses to scale times each row's softmax cross-entropy,
	// and grad to the gradient of their sum. Labels are int32, and in range.
	CrossEntropy(losses Buffer, grad, logits Matrix, labels Buffer, scale float32)
	// Sum adds the elements of x to total, which is one float64.
	Sum(total, x Buffer)
	// SumSquares adds the squares of x's elements to total, which is one float64.
	SumSquares(total, x Buffer)
	// CountNonfinite adds the number of NaNs and infinities in each segment of x
	// to its count, a float64. Ends holds, as int64, the index that follows each
	// segment; the last is the number of elements in x.
	CountNonfinite(counts, x, ends Buffer)
	// Adam updates params, and their first and second moments m and v.
	Adam(params, grads, m, v Buffer, step AdamStep)
}

// AdamStep holds the constants of one update. For each element, with
// g = grad + Decay·param:
//
//	m += (g - m)·Rate1
//	v += (g² - v)·Rate2
//	param -= Size · m / (√v·Unbias2 + Eps)
type AdamStep struct {
	Rate1, Rate2 float32 // 1-β1 and 1-β2, which float32 holds better than it does the betas
	Size         float32 // lr / (1-β1^t)
	Unbias2      float32 // 1 / √(1-β2^t)
	Eps, Decay   float32
}

// Matrix is a buffer read as rows of float32.
type Matrix struct {
	Buffer
	Rows, Cols int
	// Transposed means that the buffer holds one column after another.
	Transposed bool
}

// NewMatrix reads the start of b as a matrix, one row after another.
func NewMatrix(b Buffer, rows, cols int) Matrix {
	return Matrix{Buffer: b.Slice(0, rows*cols*Float32.Size()), Rows: rows, Cols: cols}
}

// T is m's transpose, over the same memory.
func (m Matrix) T() Matrix {
	return Matrix{Buffer: m.Buffer, Rows: m.Cols, Cols: m.Rows, Transposed: !m.Transposed}
}

// Strides gives the elements from one row to the next, and from one column to the next.
func (m Matrix) Strides() (row, col int) {
	if m.Transposed {
		return 1, m.Rows
	}
	return m.Cols, 1
}

// Floats is the number of float32 elements in b.
func (b Buffer) Floats() int { return b.size / Float32.Size() }
