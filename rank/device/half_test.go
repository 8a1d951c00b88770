package device

import (
	"math"
	"testing"
)

func TestBFloatRoundsTiesToEven(t *testing.T) {
	for x, want := range map[float32]float32{257: 256, 259: 260, 257.5: 258, math.MaxFloat32: float32(math.Inf(1))} {
		if got := BFloat16.Round(x); got != want {
			t.Errorf("%v rounds to %v, want %v", x, got, want)
		}
	}
}
