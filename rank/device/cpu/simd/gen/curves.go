package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
)

// exp takes x up to 88. It gives 0 below about -87.7, and is elsewhere within 2 units in the last place.
// With n the integer nearest x/ln 2, it is 2ⁿ times Taylor's series at x - n·ln 2.
func (s isa) exp(x vec) vec {
	const (
		// Adding it rounds to an integer, and leaves that plus the exponent's bias in the low bits.
		rounder = 3<<22 + 127
		// The first part of ln 2 is so short that n times it is exact.
		ln2High = 0.693359375
		ln2Low  = math.Ln2 - ln2High
	)
	x = s.atLeast(x, number(-88))
	biased := s.fma(x, number(math.Log2E), number(rounder))
	n := s.sub(biased, number(rounder))
	build.VFNMADD231PS(number(ln2High), n, x)
	build.VFNMADD231PS(number(ln2Low), n, x)
	return s.mul(s.polynomial(x, 1, 1, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040), s.left(biased, 23))
}

// gelu gives Φ(x), the fraction of a normal distribution below x, and the slope of x·Φ(x).
// The tail beyond |x| is exp(-x²/2) times a polynomial in 1/(1 + 9|x|/32), which is
// a minimax fit on 0 to 8 with an absolute error of 1.5e-8.
func (s isa) gelu(x vec) (below vec, slope func() vec) {
	one := s.move(number(1))
	bell := s.exp(s.mul(s.mul(x, number(-0.5)), x))
	t := s.div(one, s.fma(s.and(x, bits(math.MaxInt32)), number(9./32), one))
	tail := s.mul(s.mul(s.polynomial(t, 0.11625775, 0.07349866, 0.25338492, -0.21409965, 0.37430245, -0.10334414), t), bell)
	below = s.choose(s.compare(x, less, number(0)), tail, s.sub(one, tail))
	return below, func() vec { return s.fma(s.mul(x, number(1/(math.Sqrt2*math.SqrtPi))), bell, below) }
}

// geluTanh is as gelu, by (1 + tanh u)/2 = 1/(1 + exp(-2u)).
func (s isa) geluTanh(x vec) (below vec, slope func() vec) {
	const outer, cubic = 2 * math.Sqrt2 / math.SqrtPi, 0.044715
	const flat = 9 // beyond it the curve is within 1e-28 of 0 or 1
	x = s.atMost(s.atLeast(x, number(-flat)), number(flat))
	one, square := s.move(number(1)), s.mul(x, x)
	below = s.div(one, s.add(one, s.exp(s.mul(x, s.polynomial(square, -outer, -outer*cubic)))))
	below = s.choose(s.compare(x, equal, number(-flat)), number(0), below)
	return below, func() vec {
		return s.fma(s.mul(s.mul(x, below), s.sub(one, below)), s.polynomial(square, outer, 3*outer*cubic), below)
	}
}

// curves writes the loops of simd.Rows that take exponentials.
func (s isa) curves() {
	s.activation("gelu", s.gelu)
	s.activation("geluTanh", s.geluTanh)

	s.begin("exp", "(x []float32, top, scale float32) float64")
	top := s.scalar("top")
	scale := s.scalar("scale")
	sums := s.running(8, s.zero)
	s.each(func(t turn) {
		e := t.exp(t.mul(t.sub(t.load("x"), top), scale))
		t.store("x", e)
		for half, wide := range t.doubles(t.inside(e, 0)) {
			build.VADDPD(wide, t.widePart(sums, half), t.widePart(sums, half))
		}
	}, "x")
	answer(s.fold(build.VADDPD, 8, sums))
}

func (s isa) activation(name string, curve func(x vec) (below vec, slope func() vec)) {
	s.begin(name, "(y, x, bias []float32)")
	s.each(func(t turn) {
		x := t.add(t.load("x"), t.load("bias"))
		below, _ := curve(x)
		t.store("y", t.mul(x, below))
	}, "y", "x", "bias")
	end()

	s.begin(name+"Grad", "(dy, x, bias []float32)")
	s.each(func(t turn) {
		_, slope := curve(t.add(t.load("x"), t.load("bias")))
		t.store("dy", t.mul(slope(), t.load("dy")))
	}, "dy", "x", "bias")
	end()
}
