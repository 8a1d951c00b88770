package main

import "github.com/mmcloughlin/avo/build"

// updates writes simd.Updates. Nothing here may fuse a product that is not exact with a sum.
func (s isa) updates() {
	s.begin("add", "(dst, x, y []float32)")
	s.each(func(t turn) { t.store("dst", t.add(t.load("x"), t.load("y"))) }, "dst", "x", "y")
	end()

	s.begin("scale", "(dst, x []float32, factor float32)")
	factor := s.scalar("factor")
	s.each(func(t turn) { t.store("dst", t.mul(factor, t.load("x"))) }, "dst", "x")
	end()

	s.begin("addScaled", "(dst, x []float32, factor float32)")
	factor = s.scalar("factor")
	s.each(func(t turn) { t.store("dst", t.add(t.load("dst"), t.mul(factor, t.load("x")))) }, "dst", "x")
	end()

	s.begin("track", "(m, v, grads []float32, scale, rate1, rate2 float32)")
	scale, track := s.scalar("scale"), s.tracker()
	s.each(func(t turn) { track(t, t.mul(t.load("grads"), scale)) }, "m", "v", "grads")
	end()

	s.begin("direction", "(u, p, m, v []float32, unbias1, unbias2, eps, decay float32)")
	unbias1 := s.scalar("unbias1")
	decay := s.scalar("decay")
	spread := s.spreader()
	s.each(func(t turn) {
		t.store("u", t.add(t.div(t.mul(t.load("m"), unbias1), spread(t.load("v"))), t.mul(decay, t.load("p"))))
	}, "u", "p", "m", "v")
	end()

	s.begin("adam", "(p, m, v, grads []float32, scale, pull, rate1, rate2, shrink, size, unbias2, eps float32)")
	scale = s.scalar("scale")
	track = s.tracker()
	spread = s.spreader()
	pull := s.scalar("pull")
	shrink := s.scalar("shrink")
	size := s.scalar("size")
	s.each(func(t turn) {
		t.prefetch("p", "m", "v", "grads")
		p := t.load("p")
		m, v := track(t, t.add(t.mul(t.load("grads"), scale), t.mul(pull, p)))
		t.store("p", t.sub(t.mul(shrink, p), t.div(t.mul(m, size), spread(v))))
	}, "p", "m", "v", "grads")
	end()

	s.begin("sumSquares", "(x []float32) float64")
	sums := s.running(8, s.zero)
	s.each(func(t turn) {
		t.prefetch("x")
		for half, x := range t.doubles(t.load("x")) {
			build.VFMADD231PD(x, x, t.widePart(sums, half))
		}
	}, "x")
	answer(s.fold(build.VADDPD, 8, sums))
}

// tracker moves the slices m and v towards a gradient and its square.
func (s isa) tracker() func(t turn, g vec) (m, v vec) {
	rate1, rate2 := s.scalar("rate1"), s.scalar("rate2")
	towards := func(t turn, slice string, target, rate vec) vec {
		old := t.load(slice)
		moved := t.add(old, t.mul(t.sub(target, old), rate))
		t.store(slice, moved)
		return moved
	}
	return func(t turn, g vec) (m, v vec) { return towards(t, "m", g, rate1), towards(t, "v", t.mul(g, g), rate2) }
}

// spreader gives Adam's divisor.
func (s isa) spreader() func(v vec) vec {
	unbias2, eps := s.scalar("unbias2"), s.scalar("eps")
	return func(v vec) vec { return s.add(s.mul(s.sqrt(v), unbias2), eps) }
}
