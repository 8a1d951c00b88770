package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// rows writes simd.Rows, but for the curves.
func (s isa) rows() {
	s.drop()
	s.checksum()
	s.norms()

	s.begin("max", "(x []float32) float32")
	tops := s.running(4, func() vec { return s.move(number(math.Inf(-1))) })
	s.each(func(t turn) { t.greatest(tops, t.load("x")) }, "x")
	answer(s.fold(build.VMAXPS, 4, tops))

	s.begin("sum", "(x []float32) float32")
	sums := s.sums()
	s.each(func(t turn) { t.total(sums, t.load("x")) }, "x")
	answer(s.sum(sums))

	s.begin("dot", "(x, y []float32) float32")
	sums = s.sums()
	s.each(func(t turn) { t.total(sums, t.mul(t.load("x"), t.load("y"))) }, "x", "y")
	answer(s.sum(sums))

	s.begin("softmaxGrad", "(dy, y []float32, scale, along float32)")
	scale, along := s.scalar("scale"), s.scalar("along")
	s.each(func(t turn) { t.store("dy", t.mul(t.mul(scale, t.load("y")), t.sub(t.load("dy"), along))) }, "dy", "y")
	end()
}

func (s isa) addInts(x vec, y value) vec { return s.apply(build.VPADDD, y, x) }

func (s isa) drop() {
	const sign = 1 << 31 // flipping it makes a signed comparison an unsigned one
	s.begin("drop", "(x []float32, first, high, threshold uint32, boost float32)")
	first := s.scalar("first")
	high := s.scalar("high")
	threshold := s.xor(s.scalar("threshold"), bits(sign))
	boost := s.scalar("boost")
	s.each(func(t turn) {
		h := t.addInts(first, counting())
		build.VPADDD(bits(uint32(t.width)), first, first)
		h = t.xor(t.apply(build.VPMULLD, bits(0x7feb352d), t.xor(h, t.right(h, 16))), high)
		h = t.apply(build.VPMULLD, bits(0x846ca68b), t.xor(h, t.right(h, 15)))
		dropped := t.greaterInt(threshold, t.xor(t.xor(h, t.right(h, 16)), bits(sign)))
		t.store("x", t.mul(t.load("x"), t.choose(dropped, number(0), boost)))
	}, "x")
	end()
}

func (s isa) checksum() {
	s.begin("checksum", "(x []uint32) uint64")
	sum := s.zero()
	weights := s.addInts(s.left(s.move(counting()), 1), bits(1))
	odd := func(x vec) vec { return s.apply(build.VPSRLQ, operand.U8(32), x) }
	s.each(func(t turn) {
		t.prefetch("x")
		x := t.load("x") // VPMULUDQ multiplies the even words
		build.VPADDQ(t.apply(build.VPADDQ, t.apply(build.VPMULUDQ, x, weights), t.apply(build.VPMULUDQ, odd(x), odd(weights))), sum, sum)
		build.VPADDD(bits(uint32(2*t.width)), weights, weights)
	}, "x")
	total := build.GP64()
	build.VMOVQ(s.fold(build.VPADDQ, 8, []vec{sum}), total)
	answer(total)
}

func (s isa) norms() {
	s.begin("centre", "(y, x []float32, mean float32) float32")
	mean, squares := s.scalar("mean"), s.sums()
	s.each(func(t turn) {
		y := t.sub(t.load("x"), mean)
		t.store("y", y)
		t.total(squares, t.mul(y, y))
	}, "y", "x")
	answer(s.sum(squares))

	s.begin("affine", "(y, gain, bias []float32, scale float32)")
	scale := s.scalar("scale")
	s.each(func(t turn) { t.store("y", t.fma(t.mul(t.load("y"), scale), t.load("gain"), t.load("bias"))) }, "y", "gain", "bias")
	end()

	unit := func(t turn) vec { return t.mul(t.sub(t.load("x"), mean), scale) }
	s.begin("normSums", "(gains, biases, dy, x, gain []float32, mean, scale float32) (sum, along float32)")
	mean = s.scalar("mean")
	scale = s.scalar("scale")
	sums, alongs := s.sums(), s.sums()
	s.each(func(t turn) {
		d, u := t.load("dy"), unit(t)
		t.store("gains", t.fma(d, u, t.load("gains")))
		t.store("biases", t.add(d, t.load("biases")))
		d = t.mul(d, t.load("gain"))
		t.total(sums, d)
		t.total(alongs, t.mul(d, u))
	}, "gains", "biases", "dy", "x", "gain")
	answer(s.sum(sums), s.sum(alongs))

	s.begin("normGrad", "(dx, dy, x, gain []float32, mean, scale, sum, along float32)")
	mean = s.scalar("mean")
	scale = s.scalar("scale")
	sum, along := s.scalar("sum"), s.scalar("along")
	s.each(func(t turn) {
		t.store("dx", t.mul(scale, t.sub(t.mul(t.load("dy"), t.load("gain")), t.fma(unit(t), along, sum))))
	}, "dx", "dy", "x", "gain")
	end()
}
