package train

import (
	"context"
	"fmt"
	"slices"

	"ringside/rank/collective"
	"ringside/spec"
)

// checksumCall queues the checksum of the tensors from first up to end, and returns the call that gathers every rank's.
func (e *engine) checksumCall(first, end int) collective.Call {
	call := e.gatherCall()
	e.Device.Zero(call.Send)
	e.state.Checksum(call.Send, first, end)
	return call
}

func (s scalars) replicasAgree() bool { return allEqual(s.checksums) }

func allEqual(checksums []uint64) bool {
	return !slices.ContainsFunc(checksums, func(sum uint64) bool { return sum != checksums[0] })
}

// checkReplicas checks the latest update, which no step has checked yet. Above stage 0, its result has only one copy.
func (e *engine) checkReplicas(ctx context.Context) error {
	if !e.state.Replicated() || e.spec.Zero > 0 {
		return nil
	}
	checksums, err := e.downloadWords(ctx, e.checksumCall(0, len(e.model.Params)))
	if err != nil || allEqual(checksums) {
		return err
	}
	return e.blameReplicas(ctx, checksums)
}

// blameReplicas ends a run whose ranks have different weights. Every rank calls it at the same step.
func (e *engine) blameReplicas(ctx context.Context, checksums []uint64) error {
	cause := oddOnesOut(checksums)
	if err := e.leave(); err != nil {
		return err
	}
	var tensors []string
	for i, p := range e.model.Params {
		sums, err := e.downloadWords(ctx, e.checksumCall(i, i+1))
		if err != nil {
			return err
		}
		if !allEqual(sums) {
			tensors = append(tensors, p.Name)
		}
	}
	cause.Evidence = fmt.Sprintf("at step %d, %s", e.step, cause.Evidence)
	if len(tensors) > 0 {
		cause.Tensor = tensors[0]
		cause.Evidence += "; they differ in " + tensors[0]
	}
	if len(tensors) > 1 {
		cause.Evidence += fmt.Sprintf(" and %d more of the %d tensors", len(tensors)-1, len(e.model.Params))
	}
	return cause
}

// oddOnesOut blames the ranks whose checksum differs from the most common one. After a tie it blames none.
func oddOnesOut(checksums []uint64) *spec.Cause {
	votes, tied := map[uint64]int{}, false
	for _, sum := range checksums {
		votes[sum]++
	}
	mostCommon := slices.MaxFunc(checksums, func(a, b uint64) int { return votes[a] - votes[b] })
	var odd []int
	for rank, sum := range checksums {
		if sum != mostCommon {
			odd = append(odd, rank)
			tied = tied || votes[sum] == votes[mostCommon]
		}
	}
	if tied {
		return &spec.Cause{
			Code:     spec.CauseReplicaDivergence,
			Evidence: fmt.Sprintf("the %d ranks had %d different copies of the weights, and no majority says which is right", len(checksums), len(votes)),
			Advice: "Run again on three or more ranks, which names the odd one out. " +
				"If the nodes have different kinds of device, they may only round differently: use one kind, or train.zero: 1.",
		}
	}
	return &spec.Cause{
		Code: spec.CauseReplicaDivergence, Rank: &odd[0],
		Evidence: fmt.Sprintf("the weights of %s were not those of the other %s", collective.NameRanks(odd), spec.Count(votes[mostCommon], "rank")),
		Advice:   "Its device or its link corrupted data without an error. Drain the node and test its memory, unless its device is of another kind, which may round differently.",
	}
}
