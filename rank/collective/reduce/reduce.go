// Package reduce combines arrays of elements on the host, with the widest vector
// instructions that the processor has. Every path gives the same bits, except for
// a NaN's payload.
package reduce

import (
	"ringside/rank/collective"
	"ringside/rank/device"
)

// Func sets each element of dst from the elements of a and b at its place. The
// three are of one length and aligned for their type, and dst may be a or b.
type Func func(dst, a, b []byte)

// divider sets each element of dst to that of src divided by divisor.
type divider func(dst, src []byte, divisor float64)

// kernels is the arithmetic of one element type.
type kernels struct {
	combine [collective.Avg]Func // by op
	divide  divider
}

// table holds the kernels of each element type.
type table [device.BFloat16 + 1]kernels

var best = func() table {
	all := tables(portable())
	return all[len(all)-1]
}()

// For returns the reduction op over elements of type t. As in NCCL, integers wrap,
// and min and max ignore a NaN. For an average it returns a sum, which the caller
// finishes with [Divide].
func For(t device.DType, op collective.Op) Func {
	if op == collective.Avg {
		op = collective.Sum
	}
	return best[t].combine[op]
}

// Divide sets dst, which may be src, to src divided by divisor. For integers the
// divisor is an integer, and the quotient is truncated.
func Divide(t device.DType, dst, src []byte, divisor float64) { best[t].divide(dst, src, divisor) }
