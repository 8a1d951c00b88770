package cpu

import (
	"ringside/rank/device"
	"ringside/rank/device/cpu/simd"
)

// A product is taken in blocks, each of which packs part of the right factor. The sizes
// are the same on every processor, since the depth decides how sums are rounded.
const (
	// blockDepth bounds a block's inner dimension, so that a strip of the left factor stays in the L1 cache.
	blockDepth = 256
	// blockElements bounds the packed part, which stays in an L2 cache of 512 KiB.
	blockElements = 48 << 10
	// bandRows is how many rows of a transposed left factor are transposed back at a time. It is a multiple of each set's strip, and of a cache line.
	bandRows = 48
	// bandGap pads each of those rows, so that they fall in different cache sets.
	bandGap = 16
)

// view is a matrix of float32.
type view struct {
	values     []float32
	stride     int
	transposed bool
}

// viewOf is one of m's batch, whose elements are values.
func viewOf(values []float32, m device.Matrix, n int) view {
	return view{values[n*m.Rows*m.Cols:], m.Stride, m.Transposed}
}

// from is the part from a row and a column on.
func (v view) from(row, col int) view {
	if v.transposed {
		row, col = col, row
	}
	v.values = v.values[row*v.stride+col:]
	return v
}

// product is c = a·b, or c += a·b, where a has rows × depth elements and b has depth × cols.
type product struct {
	c, a, b           view
	rows, depth, cols int
	accumulate        bool
}

// workspace is where a product's operands are rearranged.
type workspace struct{ packed, band, edge []float32 }

func ceilDiv(n, by int) int { return (n + by - 1) / by }

func roundUp(n, to int) int { return ceilDiv(n, to) * to }

// evenly splits n into the fewest parts of at most limit, and returns their size, rounded up to a multiple of unit.
func evenly(n, limit, unit int) int { return roundUp(ceilDiv(n, ceilDiv(n, limit)), unit) }

// MatMul multiplies by zeros too, unlike BLAS: skipping them would hide a NaN.
func (k *kernels) MatMul(c, a, b device.Matrix, accumulate bool) {
	defer k.done()
	cs := k.write(c.Tensor, accumulate || c.Stride > c.Cols)
	as := k.read(a.Tensor)
	bs := k.read(b.Tensor)
	width := k.loops.Width
	depth := evenly(a.Cols, blockDepth, simd.Tile)
	cols := evenly(c.Cols, blockElements/depth, width)
	w := workspace{packed: k.borrow((depth + 1) * cols), band: k.borrow(bandRows * (depth + bandGap)), edge: k.borrow(len(k.loops.Strips) * width)}
	for n := range c.Batch {
		cView := viewOf(cs, c, n)
		aView := viewOf(as, a, n)
		bView := viewOf(bs, b, n)
		for j := 0; j < c.Cols; j += cols {
			for p := 0; p < a.Cols; p += depth {
				k.multiplyBlock(&w, &product{
					c: cView.from(0, j), a: aView.from(0, p), b: bView.from(p, j),
					rows: c.Rows, depth: min(depth, a.Cols-p), cols: min(cols, c.Cols-j), accumulate: accumulate || p > 0,
				})
			}
		}
	}
}

func (k *kernels) multiplyBlock(w *workspace, p *product) {
	k.pack(w.packed, p.b, p.depth, p.cols)
	for first := 0; first < p.rows; first += bandRows {
		a, rows := p.a.from(first, 0), min(bandRows, p.rows-first)
		if a.transposed {
			k.transpose(w.band, p.depth+bandGap, a, p.depth, rows)
			a = view{values: w.band, stride: p.depth + bandGap}
		}
		// A strip of only one or two rows cannot keep the multipliers busy, so spread the rows evenly over the strips.
		for i, strips := 0, ceilDiv(rows, len(k.loops.Strips)); strips > 0; strips-- {
			height := ceilDiv(rows-i, strips)
			k.multiplyStrip(w, p, p.c.from(first+i, 0), a.from(i, 0), height)
			i += height
		}
	}
}

func (k *kernels) multiplyStrip(w *workspace, p *product, c, a view, rows int) {
	strip, width := k.loops.Strips[rows-1], k.loops.Width
	panels, rest := p.cols/width, p.cols%width
	if panels > 0 {
		strip(c.values, c.stride, a.values, a.stride, w.packed, p.depth, panels, p.accumulate)
	}
	if rest == 0 {
		return
	}
	strip(w.edge, width, a.values, a.stride, w.packed[panels*(p.depth+1)*width:], p.depth, 1, false)
	for i := range rows {
		out, sums := c.from(i, panels*width).values[:rest], w.edge[i*width:]
		if p.accumulate {
			k.add(out, sums)
		} else {
			copy(out, sums)
		}
	}
}

// pack lays b out in panels, and fills the last up with zeros.
func (k *kernels) pack(packed []float32, b view, depth, cols int) {
	width := k.loops.Width
	panels := cols / width
	rest := cols % width
	size := (depth + 1) * width
	last := packed[panels*size:]
	if rest > 0 {
		clear(last[:size])
	}
	if b.transposed {
		for j := 0; j < cols; j += width {
			k.transpose(packed[j/width*size:], width, b.from(0, j), min(width, cols-j), depth)
		}
		return
	}
	if panels > 0 {
		k.loops.Pack(packed, b.values, b.stride, depth, panels)
	}
	for p := 0; rest > 0 && p < depth; p++ {
		copy(last[p*width:], b.from(p, panels*width).values[:rest])
	}
}

// transpose sets dst to the transpose of the rows × cols elements that src stores.
func (k *kernels) transpose(dst []float32, stride int, src view, rows, cols int) {
	tiledRows, tiledCols := rows&^(simd.Tile-1), cols&^(simd.Tile-1)
	if tiledRows > 0 && tiledCols > 0 {
		k.loops.Transpose(dst, stride, src.values, src.stride, tiledRows, tiledCols)
	}
	for j := tiledCols; j < cols; j++ {
		for i := range tiledRows {
			dst[j*stride+i] = src.values[i*src.stride+j]
		}
	}
	for i := tiledRows; i < rows; i++ {
		for j, x := range src.values[i*src.stride:][:cols] {
			dst[j*stride+i] = x
		}
	}
}
