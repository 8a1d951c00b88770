// Gen writes the assembly of package simd. Each loop is described once, over
// vectors of any width, and comes out for AVX2 and for AVX-512.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// isa is a set of vector instructions.
type isa struct {
	name      string
	width     int // float32 in a register
	stripRows int // of a product: their sums take two registers each
}

var (
	avx2   = isa{name: "AVX2", width: 8, stripRows: 6}
	avx512 = isa{name: "AVX512", width: 16, stripRows: 8}
)

func main() {
	for _, set := range []isa{avx2, avx512} {
		set.products()
		set.updates()
		set.rows()
		set.curves()
		set.columns()
		set.halves()
	}
	transpose()
	build.Generate()
	refuseWideRegisters()
}

func (s isa) wide() bool { return s == avx512 }

func (s isa) bytes() int { return 4 * s.width }

func (s isa) register() vec {
	if s.wide() {
		return build.ZMM()
	}
	return build.YMM()
}

// begin starts a function, whose name gets that of the set.
func (s isa) begin(name, signature string) {
	build.TEXT(name+s.name, build.NOSPLIT, "func"+signature)
	build.Pragma("noescape")
}

// end leaves the vector registers as Go's own code needs them to be to run at full speed.
func end() {
	build.VZEROUPPER()
	build.RET()
}

func base(slice string) reg.Register { return build.Load(build.Param(slice).Base(), build.GP64()) }

func integer(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func copyOf(r reg.Register) reg.Register {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}

func at(r reg.Register, offset int) operand.Mem { return operand.Mem{Base: r, Disp: offset} }

// repeat runs body count times, which is at least once, and leaves count at zero.
func repeat(label string, count reg.Register, body func()) {
	build.Label(label)
	body()
	build.DECQ(count)
	build.JNZ(operand.LabelRef(label))
}
