package inventory

import (
	"testing"

	"ringside/spec"
)

func TestOfferLeavesAReserveWithinTheCgroupsLimits(t *testing.T) {
	const mebibyte, gibibyte = 1 << 20, 1 << 30
	large := spec.Resources{CPUs: 192, Memory: 2048 * gibibyte}
	for _, c := range []struct{ ceiling, want spec.Resources }{
		{spec.Resources{}, spec.Resources{CPUs: 188, Memory: 2032 * gibibyte}},
		{spec.Resources{CPUs: 32, Memory: 20 * gibibyte}, spec.Resources{CPUs: 30, Memory: 19 * gibibyte}},
		{spec.Resources{CPUs: 2, Memory: gibibyte}, spec.Resources{CPUs: 2, Memory: 768 * mebibyte}},
		{spec.Resources{CPUs: 500, Memory: 128 * mebibyte}, spec.Resources{CPUs: 188, Memory: 64 * mebibyte}},
	} {
		if got := offer(large, c.ceiling); got != c.want {
			t.Errorf("under %+v the offer is %+v, want %+v", c.ceiling, got, c.want)
		}
	}
}
