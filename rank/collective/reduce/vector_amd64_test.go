package reduce

import (
	"bytes"
	"testing"

	"golang.org/x/sys/cpu"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// With portable kernels that do nothing, only vector code can write the result.
func TestEveryReductionUsesVectorInstructions(t *testing.T) {
	if !cpu.X86.HasAVX2 {
		t.Skip("this processor has no AVX2")
	}
	var idle table
	for dtype := range idle {
		for op := range collective.Avg {
			idle[dtype].combine[op] = func(_, _, _ []byte) {}
		}
	}
	all := tables(idle)
	for _, dtype := range device.DTypes() {
		for op := range collective.Avg {
			if wide := dtype == device.Int64 || dtype == device.Uint64; wide && op != collective.Sum && !cpu.X86.HasAVX512DQ {
				continue // AVX2 has no such instructions
			}
			a := bytes.Repeat([]byte{0x3B}, 256)
			got := make([]byte, 256)
			want := make([]byte, 256)
			all[len(all)-1][dtype].combine[op](got, a, a)
			For(dtype, op)(want, a, a)
			if !bytes.Equal(got, want) || got[len(got)-1] == 0 {
				t.Errorf("%v of %v has no vector kernel", op, dtype)
			}
		}
	}
}
