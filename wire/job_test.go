package wire

import (
	"testing"

	"ringside/spec"
)

func TestOnlyATensorParallelJobIsBeyondAnEarlierRankProgram(t *testing.T) {
	for size, want := range []int{1, 1, 2} {
		if got := JobVersionFor(&spec.Spec{Train: &spec.Train{TensorParallel: size}}); got != want {
			t.Errorf("with tensor_parallel %d the job's version is %d, want %d", size, got, want)
		}
	}
}
