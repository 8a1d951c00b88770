package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	cacheLine = 64
	// unroll is the steps along the inner dimension in one turn of a strip's loop.
	unroll = 4
)

// panelBytes is one row of a panel, which is two registers wide.
func (s isa) panelBytes() int { return 2 * s.bytes() }

// stride loads a parameter that counts elements, as bytes.
func stride(name string) reg.Register {
	r := integer(name)
	build.SHLQ(operand.U8(2), r)
	return r
}

// rowSet addresses adjacent rows of a matrix, three from each pointer.
type rowSet struct {
	pointers []reg.Register
	stride   reg.Register
}

func rowsFrom(first, stride reg.Register, count int) rowSet {
	r := rowSet{[]reg.Register{copyOf(first)}, stride}
	for i := 3; i < count; i += 3 {
		next := build.GP64()
		build.LEAQ(r.at(i-1, 0), next)
		build.ADDQ(stride, next)
		r.pointers = append(r.pointers, next)
	}
	return r
}

func (r rowSet) at(row, offset int) operand.Mem {
	m := at(r.pointers[row/3], offset)
	if row%3 > 0 {
		m = m.Idx(r.stride, uint8(row%3))
	}
	return m
}

func (r rowSet) advance(bytes int) {
	for _, p := range r.pointers {
		build.ADDQ(operand.I32(bytes), p)
	}
}

// products writes simd.Products, but for Transpose.
func (s isa) products() {
	for rows := 1; rows <= s.stripRows; rows++ {
		s.strip(rows)
	}
	s.pack()
}

// strip keeps a tile of c in registers for the whole inner dimension. The rows of a
// stay in the L1 cache from one panel to the next, and the panels stream from L2.
func (s isa) strip(rows int) {
	s.begin(fmt.Sprint("strip", rows), "(c []float32, cStride int, a []float32, aStride int, packed []float32, k, panels int, accumulate bool)")
	c := rowsFrom(base("c"), stride("cStride"), rows)
	aStride := stride("aStride")
	b := base("packed")
	repeat("panel", integer("panels"), func() {
		sums := make([][2]vec, rows)
		for i := range sums {
			sums[i] = [2]vec{s.zero(), s.zero()}
			for offset := 0; offset < s.panelBytes(); offset += cacheLine {
				build.PREFETCHT0(c.at(i, s.panelBytes()+offset+cacheLine-4))
			}
		}
		s.multiply(sums, rowsFrom(base("a"), aStride, rows), b)
		build.ADDQ(operand.I32(s.panelBytes()), b)

		accumulate := build.Load(build.Param("accumulate"), build.GP8())
		build.TESTB(accumulate, accumulate)
		build.JZ(operand.LabelRef("store"))
		for i := range 2 * rows {
			build.VADDPS(c.at(i/2, i%2*s.bytes()), sums[i/2][i%2], sums[i/2][i%2])
		}
		build.Label("store")
		for i := range 2 * rows {
			build.VMOVUPS(sums[i/2][i%2], c.at(i/2, i%2*s.bytes()))
		}
		c.advance(s.panelBytes())
	})
	end()
}

// multiply adds the product of a's rows and a panel to sums, and leaves b past the panel's k rows.
func (s isa) multiply(sums [][2]vec, a rowSet, b reg.Register) {
	left := integer("k")
	for _, steps := range []int{unroll, 1} {
		loop, test := fmt.Sprint("by", steps), fmt.Sprint("test", steps)
		build.JMP(operand.LabelRef(test))
		build.Label(loop)
		for step := range steps {
			row := at(b, step*s.panelBytes())
			low, high := s.move(row), s.move(row.Offset(s.bytes()))
			for i, sum := range sums {
				x := s.apply(build.VBROADCASTSS, a.at(i, 4*step))
				build.VFMADD231PS(low, x, sum[0])
				build.VFMADD231PS(high, x, sum[1])
			}
		}
		a.advance(4 * steps)
		build.ADDQ(operand.I32(steps*s.panelBytes()), b)
		build.Label(test)
		build.SUBQ(operand.U8(steps), left)
		build.JGE(operand.LabelRef(loop))
		build.ADDQ(operand.U8(steps), left)
	}
}

// pack reads b along its rows, which are too short for the hardware prefetcher.
func (s isa) pack() {
	s.begin("pack", "(packed, b []float32, stride, k, panels int)")
	packed := base("packed")
	b := base("b")
	rowBytes := stride("stride")
	k := integer("k")
	apart := build.GP64()
	build.LEAQ(at(k, 1), apart)
	build.IMUL3Q(operand.U32(s.panelBytes()), apart, apart)
	repeat("row", k, func() {
		to, from := copyOf(packed), copyOf(b)
		repeat("panel", integer("panels"), func() {
			for offset := 0; offset < s.panelBytes(); offset += s.bytes() {
				if offset%cacheLine == 0 {
					build.PREFETCHT0(at(from, offset).Idx(rowBytes, 4))
				}
				build.VMOVUPS(s.move(at(from, offset)), at(to, offset))
			}
			build.ADDQ(operand.I32(s.panelBytes()), from)
			build.ADDQ(apart, to)
		})
		build.ADDQ(operand.I32(s.panelBytes()), packed)
		build.ADDQ(rowBytes, b)
	})
	end()
}

// transpose goes along eight rows at a time, and fetches the next eight meanwhile.
// It is bound by memory, so the AVX-512 set uses it too.
func transpose() {
	const tile = 8
	s := avx2
	s.begin("transpose", "(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)")
	tiles := func(name string) reg.Register {
		n := integer(name)
		build.SHRQ(operand.U8(3), n)
		return n
	}
	dst := base("dst")
	dstStride := stride("dstStride")
	src := base("src")
	srcStride := stride("srcStride")
	repeat("band", tiles("rows"), func() {
		from, to := rowsFrom(src, srcStride, tile), copyOf(dst)
		build.LEAQ(at(src, 0).Idx(srcStride, tile), src)
		ahead := rowsFrom(src, srcStride, tile)
		repeat("tile", tiles("cols"), func() {
			for half := range 2 {
				for _, column := range fourColumns(from, 16*half) {
					build.VMOVUPS(column, at(to, 0))
					build.ADDQ(dstStride, to)
				}
			}
			for row := range tile {
				build.PREFETCHT0(ahead.at(row, 0))
			}
			from.advance(4 * tile)
			ahead.advance(4 * tile)
		})
		build.ADDQ(operand.U8(4*tile), dst)
	})
	end()
}

// fourColumns reads four columns of eight rows. Rows i and i+4 share a register, so no shuffle has to cross its halves.
func fourColumns(rows rowSet, offset int) (columns []vec) {
	s := avx2
	var r [4]vec
	for i := range r {
		r[i] = build.YMM()
		build.VMOVUPS(rows.at(i, offset), r[i].AsX())
		build.VINSERTF128(operand.U8(1), rows.at(i+4, offset), r[i], r[i])
	}
	for _, interleave := range []func(...operand.Op){build.VUNPCKLPS, build.VUNPCKHPS} {
		first := s.apply(interleave, r[1], r[0])
		second := s.apply(interleave, r[3], r[2])
		columns = append(columns, s.apply(build.VUNPCKLPD, second, first), s.apply(build.VUNPCKHPD, second, first))
	}
	return columns
}
