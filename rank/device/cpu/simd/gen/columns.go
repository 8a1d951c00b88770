package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// columns writes simd.Columns.
func (s isa) columns() {
	s.begin("moments", "(x []float32, sums, squares []float64)")
	s.each(func(t turn) {
		for half, x := range t.doubles(t.load("x")) {
			sums := t.address("sums", 8).Offset(half * t.bytes())
			squares := t.address("squares", 8).Offset(half * t.bytes())
			build.VMOVUPD(t.apply(build.VADDPD, sums, x), sums)
			build.VFMADD213PD(squares, x, x)
			build.VMOVUPD(x, squares)
		}
	}, "x", "sums", "squares")
	end()

	centred := func(t turn) vec { return t.sub(t.load("x"), t.load("mean")) }
	s.begin("standardise", "(y, x, mean, factor, bias, residual []float32, floor float32)")
	floor := s.scalar("floor")
	s.each(func(t turn) {
		t.store("y", t.atLeast(t.add(t.fma(centred(t), t.load("factor"), t.load("bias")), t.load("residual")), floor))
	}, "y", "x", "mean", "factor", "bias", "residual")
	end()

	s.begin("gate", "(dy, y []float32)")
	zero := s.zero()
	s.each(func(t turn) { t.store("dy", t.choose(t.compare(t.load("y"), equal, zero), zero, t.load("dy"))) }, "dy", "y")
	end()

	s.begin("covary", "(sums, alongs, dy, x, mean []float32)")
	s.each(func(t turn) {
		d := t.load("dy")
		t.store("sums", t.add(d, t.load("sums")))
		t.store("alongs", t.fma(d, centred(t), t.load("alongs")))
	}, "sums", "alongs", "dy", "x", "mean")
	end()

	s.begin("standardiseGrad", "(dx, dy, x, mean, factor, sum, along []float32)")
	s.each(func(t turn) {
		t.store("dx", t.mul(t.sub(t.load("dy"), t.fma(centred(t), t.load("along"), t.load("sum"))), t.load("factor")))
	}, "dx", "dy", "x", "mean", "factor", "sum", "along")
	end()

	s.begin("greater", "(top, picks, x []float32, pick float32)")
	pick := s.scalar("pick")
	s.each(func(t turn) {
		x, top := t.load("x"), t.load("top")
		above, nan := t.compare(top, less, x), t.compare(x, unordered, x)
		t.store("top", t.choose(nan, x, t.choose(above, x, top)))
		t.store("picks", t.choose(nan, pick, t.choose(above, pick, t.load("picks"))))
	}, "top", "picks", "x")
	end()
}

// halves writes simd.Halves.
func (s isa) halves() {
	convert := func(name string, body func(t turn, half operand.Mem)) {
		s.begin(name, "(wide []float32, bits []uint16)")
		s.whole(func(t turn) { body(t, t.address("bits", 2)) }, "wide", "bits")
		end()
	}
	convert("widenFloat16", func(t turn, half operand.Mem) { t.store("wide", t.apply(build.VCVTPH2PS, half)) })
	convert("widenBFloat16", func(t turn, half operand.Mem) { t.store("wide", t.left(t.apply(build.VPMOVZXWD, half), 16)) })
	convert("narrowFloat16", func(t turn, half operand.Mem) { build.VCVTPS2PH(operand.U8(0), t.load("wide"), half) })
	convert("narrowBFloat16", func(t turn, half operand.Mem) {
		x := t.load("wide")
		rounded := t.addInts(t.addInts(x, bits(0x7fff)), t.and(t.right(x, 16), bits(1)))
		words := t.right(t.choose(t.compare(x, unordered, x), t.apply(build.VORPS, bits(0x40<<16), x), rounded), 16)
		if t.wide() {
			build.VPMOVDW(words, half)
			return
		}
		packed := build.XMM()
		build.VPACKUSDW(t.upper(words), words.AsX(), packed)
		build.VMOVDQU(packed, half)
	})
}
