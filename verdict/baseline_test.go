package verdict

import "testing"

func TestOneStallDoesNotMoveTheMedian(t *testing.T) {
	for want, times := range map[float64][]float64{4000: {4000}, 30: {10, 4000, 30}, 25: {4000, 10, 30, 20}} {
		if got := Median(times); got != want {
			t.Errorf("the median of %v is %v, want %v", times, got, want)
		}
	}
}
