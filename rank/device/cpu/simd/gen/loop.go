package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// turn is one register's worth of a loop over a function's slices, which it knows by name.
type turn struct {
	isa
	bases map[string]reg.Register
	index reg.Register // of the first of the loop's current lanes
	part  int          // which of the registers that make up the lanes
	mask  condition    // the lanes before the slices' end; nil where all are
}

// whole runs body over the slices' whole multiples of [lanes]. It returns the turn after those, and the elements left.
func (s isa) whole(body func(t turn), slices ...string) (turn, reg.Register) {
	t := turn{isa: s, bases: map[string]reg.Register{}, index: build.GP64()}
	for _, name := range slices {
		t.bases[name] = base(name)
	}
	left := build.Load(build.Param(slices[0]).Len(), build.GP64())
	build.XORQ(t.index, t.index)
	build.JMP(operand.LabelRef("test"))
	build.Label("loop")
	for t.part = range lanes / s.width {
		body(t)
	}
	build.ADDQ(operand.U8(lanes), t.index)
	build.Label("test")
	build.SUBQ(operand.U8(lanes), left)
	build.JGE(operand.LabelRef("loop"))
	return t, left
}

// each runs body over all the elements of the first slice, and as many of the others.
func (s isa) each(body func(t turn), slices ...string) {
	t, left := s.whole(body, slices...)
	build.ADDQ(operand.U8(lanes), left)
	build.JZ(operand.LabelRef("done"))
	for t.part = range lanes / s.width {
		count := build.XMM()
		build.VMOVQ(left, count)
		t.mask = s.greaterInt(s.apply(build.VPBROADCASTD, count), t.counting())
		body(t)
	}
	build.Label("done")
}

// counting is each lane's index among the loop's current lanes.
func (t turn) counting() vec { return t.move(counting().Offset(t.part * t.bytes())) }

// address is where this turn's elements are in a slice whose elements have so many bytes.
func (t turn) address(slice string, size int) operand.Mem {
	return operand.Mem{Base: t.bases[slice], Index: t.index, Scale: uint8(size), Disp: t.part * t.width * size}
}

// load reads zeros past the end.
func (t turn) load(slice string) vec {
	x, from := t.register(), t.address(slice, 4)
	switch {
	case t.mask == nil:
		build.VMOVUPS(from, x)
	case t.wide():
		build.VMOVUPS_Z(from, t.mask, x)
	default:
		build.VMASKMOVPS(from, t.mask, x)
	}
	return x
}

func (t turn) store(slice string, x vec) {
	switch to := t.address(slice, 4); {
	case t.mask == nil:
		build.VMOVUPS(x, to)
	case t.wide():
		build.VMOVUPS(x, t.mask, to)
	default:
		build.VMASKMOVPS(x, t.mask, to)
	}
}

// prefetch asks early for what a loop that streams from memory will need.
func (t turn) prefetch(slices ...string) {
	for _, slice := range slices {
		if t.part == 0 && t.mask == nil {
			build.PREFETCHT0(t.address(slice, 4).Offset(1024))
		}
	}
}

// inside replaces the lanes past the end.
func (t turn) inside(x vec, outside float64) vec {
	if t.mask == nil {
		return x
	}
	return t.choose(t.mask, x, t.move(number(outside)))
}

// total adds x to running sums.
func (t turn) total(sums []vec, x vec) { build.VADDPS(t.inside(x, 0), sums[t.part], sums[t.part]) }

// greatest keeps running maxima.
func (t turn) greatest(tops []vec, x vec) {
	build.VMAXPS(tops[t.part], t.inside(x, math.Inf(-1)), tops[t.part])
}

// widePart is the register of float64 running sums for one half of this turn's lanes.
func (t turn) widePart(sums []vec, half int) vec { return sums[2*t.part+half] }

func (s isa) sums() []vec { return s.running(4, s.zero) }

func (s isa) sum(sums []vec) reg.Register { return s.fold(build.VADDPS, 4, sums) }
