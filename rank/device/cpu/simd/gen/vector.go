package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// vec is a vector register.
type vec = reg.VecVirtual

// value is a vector register, or a constant in memory.
type value = operand.Op

// lanes is simd.Lanes: the elements in one turn of a loop, whatever the registers' width.
const lanes = 16

var tables = map[string]operand.Mem{}

// table is read-only data of count words. It is written once for each name.
func table(name string, count int, word func(i int) uint32) operand.Mem {
	if _, ok := tables[name]; !ok {
		tables[name] = build.GLOBL(name, build.RODATA|build.NOPTR)
		for i := 0; i < count; i += 2 {
			build.DATA(4*i, operand.U64(uint64(word(i+1))<<32|uint64(word(i))))
		}
	}
	return tables[name]
}

// bits has a word in every lane.
func bits(word uint32) value {
	return table(fmt.Sprintf("all%08x", word), lanes, func(int) uint32 { return word })
}

func number(x float64) value { return bits(math.Float32bits(float32(x))) }

// counting has each lane's index.
func counting() operand.Mem { return table("counting", lanes, func(i int) uint32 { return uint32(i) }) }

// apply gives a new register with an instruction's result. The operands are in Go's order, which is Intel's reversed.
func (s isa) apply(instruction func(...operand.Op), operands ...value) vec {
	result := s.register()
	instruction(append(operands, result)...)
	return result
}

func (s isa) move(x value) vec         { return s.apply(build.VMOVUPS, x) }
func (s isa) add(x vec, y value) vec   { return s.apply(build.VADDPS, y, x) }
func (s isa) sub(x vec, y value) vec   { return s.apply(build.VSUBPS, y, x) }
func (s isa) mul(x vec, y value) vec   { return s.apply(build.VMULPS, y, x) }
func (s isa) div(x vec, y value) vec   { return s.apply(build.VDIVPS, y, x) }
func (s isa) and(x vec, y value) vec   { return s.apply(build.VANDPS, y, x) }
func (s isa) xor(x vec, y value) vec   { return s.apply(build.VXORPS, y, x) }
func (s isa) sqrt(x vec) vec           { return s.apply(build.VSQRTPS, x) }
func (s isa) left(x vec, n uint8) vec  { return s.apply(build.VPSLLD, operand.U8(n), x) }
func (s isa) right(x vec, n uint8) vec { return s.apply(build.VPSRLD, operand.U8(n), x) }

// atLeast and atMost keep a NaN in x.
func (s isa) atLeast(x vec, floor value) vec  { return s.apply(build.VMAXPS, x, s.move(floor)) }
func (s isa) atMost(x vec, ceiling value) vec { return s.apply(build.VMINPS, x, s.move(ceiling)) }

func (s isa) zero() vec {
	z := s.register()
	build.VXORPS(z, z, z)
	return z
}

// fma is x·y + z, rounded once.
func (s isa) fma(x vec, y, z value) vec {
	result := s.move(z)
	build.VFMADD231PS(y, x, result)
	return result
}

// polynomial has its coefficients from the constant on.
func (s isa) polynomial(x vec, coefficients ...float64) vec {
	last := len(coefficients) - 1
	result := s.move(number(coefficients[last]))
	for i := last - 1; i >= 0; i-- {
		build.VFMADD213PS(number(coefficients[i]), x, result)
	}
	return result
}

// The predicates of VCMPPS.
const (
	equal     = operand.U8(0)
	less      = operand.U8(1)
	unordered = operand.U8(3)
)

// condition is a choice for each lane: a vector in AVX2, and a mask register in AVX-512.
type condition = operand.Op

func (s isa) condition() condition {
	if s.wide() {
		return build.K()
	}
	return build.YMM()
}

func (s isa) compare(x vec, predicate operand.U8, y value) condition {
	c := s.condition()
	build.VCMPPS(predicate, y, x, c)
	return c
}

// greaterInt compares signed integers.
func (s isa) greaterInt(x, y vec) condition {
	c := s.condition()
	build.VPCMPGTD(y, x, c)
	return c
}

func (s isa) choose(c condition, yes value, no vec) vec {
	result := s.register()
	if s.wide() {
		build.VBLENDMPS(yes, no, c, result)
	} else {
		build.VBLENDVPS(c, yes, no, result)
	}
	return result
}

// scalar puts a parameter of 32 bits in every lane.
func (s isa) scalar(name string) vec {
	parameter, err := build.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	if parameter.Type.Name() == "float32" {
		return s.apply(build.VBROADCASTSS, parameter.Addr)
	}
	word := build.XMM()
	build.VMOVD(build.Load(build.Param(name), build.GP32()), word)
	return s.apply(build.VPBROADCASTD, word)
}

// upper is the upper half of a register.
func (s isa) upper(x vec) value {
	if s.wide() {
		half := build.YMM()
		build.VEXTRACTF64X4(operand.U8(1), x, half)
		return half
	}
	half := build.XMM()
	build.VEXTRACTF128(operand.U8(1), x, half)
	return half
}

// doubles widens the lower and the upper half of x.
func (s isa) doubles(x vec) [2]vec {
	lower := x.AsX()
	if s.wide() {
		lower = x.AsY()
	}
	return [2]vec{s.apply(build.VCVTPS2PD, lower), s.apply(build.VCVTPS2PD, s.upper(x))}
}

// running gives the registers for [lanes] running values of so many bytes each.
func (s isa) running(size int, start func() vec) []vec {
	parts := make([]vec, lanes*size/s.bytes())
	for i := range parts {
		parts[i] = start()
	}
	return parts
}

// fold combines the upper half of the lanes with the lower until one is left, and returns the register with it.
func (s isa) fold(instruction func(...operand.Op), size int, parts []vec) reg.Register {
	for half := len(parts) / 2; half > 0; half /= 2 {
		for i := range half {
			instruction(parts[half+i], parts[i], parts[i])
		}
	}
	x := parts[0]
	if s.wide() {
		x = build.YMM()
		instruction(s.upper(parts[0]), parts[0].AsY(), x)
	}
	last, moved := build.XMM(), build.XMM()
	instruction(avx2.upper(x), x.AsX(), last)
	for shift := 8; shift >= size; shift /= 2 {
		build.VPSRLDQ(operand.U8(shift), last, moved)
		instruction(moved, last, last)
	}
	return last
}

// answer stores a function's result. It follows VZEROUPPER, since avo stores with an SSE instruction.
func answer(results ...reg.Register) {
	build.VZEROUPPER()
	for i, r := range results {
		build.Store(r, build.ReturnIndex(i))
	}
	build.RET()
}
