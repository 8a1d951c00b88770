package device

// Tensor is a buffer read as Float32, Float16 or BFloat16. The zero value stands
// for an optional operand that is left out.
type Tensor struct {
	Buffer
	Type DType
}

// Floats reads b as float32.
func Floats(b Buffer) Tensor { return Tensor{Buffer: b, Type: Float32} }

// Count is the number of elements.
func (t Tensor) Count() int { return t.size / t.Type.Size() }

// Part is the count elements from first on.
func (t Tensor) Part(first, count int) Tensor {
	size := t.Type.Size()
	return Tensor{Buffer: t.Slice(first*size, count*size), Type: t.Type}
}

// Matrix reads the start of t as one row after another.
func (t Tensor) Matrix(rows, cols int) Matrix { return t.Matrices(1, rows, cols) }

// Matrices reads the start of t as a batch of matrices, one after another.
func (t Tensor) Matrices(batch, rows, cols int) Matrix {
	return Matrix{Tensor: t.Part(0, batch*rows*cols), Batch: batch, Rows: rows, Cols: cols, Stride: cols}
}

// Matrix is a tensor with a shape. Its buffer runs from its first element to its last.
type Matrix struct {
	Tensor
	Batch, Rows, Cols int
	// Stride is the elements from the start of one stored row to that of the next.
	// It exceeds the row's length only where Batch is 1.
	Stride int
	// Transposed means that the stored rows are the matrix's columns.
	Transposed bool
}

// T is m's transpose, over the same memory.
func (m Matrix) T() Matrix {
	m.Rows, m.Cols = m.Cols, m.Rows
	m.Transposed = !m.Transposed
	return m
}

// Columns is the count columns from first on, of one matrix that is not transposed.
func (m Matrix) Columns(first, count int) Matrix {
	need("Columns", m.Batch == 1 && !m.Transposed && first+count <= m.Cols)
	if m.Rows > 0 {
		m.Tensor = m.Part(first, (m.Rows-1)*m.Stride+count)
	}
	m.Cols = count
	return m
}
