package train

import (
	"context"
	"fmt"

	"ringside/rank/collective"
	"ringside/spec"
)

// checksumCall queues the checksums of the tensors from first up to end, and returns the call that gathers every rank's.
func (e *engine) checksumCall(first, end int) collective.Call {
	call := e.gatherCall(checksumWords)
	e.Device.Zero(call.Send)
	e.state.Checksum(word(call.Send, wholeWord), word(call.Send, splitWord), first, end)
	if e.state.Places > 1 {
		e.Device.Copy(word(call.Send, sumsWord), e.group.checksum.Buffer)
	}
	return call
}

func (e *engine) gatherChecksums(ctx context.Context, first, end int) (checksums, error) {
	words, err := e.downloadWords(ctx, e.checksumCall(first, end))
	return checksums{words, e.state.Places}, err
}

// checkReplicas checks the latest update, which no step has checked yet. Above stage 0, the ranks have yet to gather its result.
func (e *engine) checkReplicas(ctx context.Context) error {
	if !e.state.Replicated() || e.spec.Zero > 0 {
		return nil
	}
	sums, err := e.gatherChecksums(ctx, 0, len(e.model.Params))
	if err != nil || sums.agree() {
		return err
	}
	return e.blameReplicas(ctx, sums)
}

// blameReplicas ends a run whose ranks have different checksums. Every rank calls it at the same step.
func (e *engine) blameReplicas(ctx context.Context, all checksums) error {
	if err := e.leave(); err != nil {
		return err
	}
	differing, _ := all.diverged()
	if differing.word == sumsWord {
		return blameSums(all.vote(differing), e.step)
	}
	cause := blameWeights(all.vote(differing), all.places > 1)
	var tensors []string
	for i, p := range e.model.Params {
		sums, err := e.gatherChecksums(ctx, i, i+1)
		if err != nil {
			return err
		}
		if !sums.agree() {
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

// blameWeights names the ranks whose weights differ from those of most. After a tie it names none.
func blameWeights(v vote, tensorParallel bool) *spec.Cause {
	if !v.tied {
		return &spec.Cause{
			Code: spec.CauseReplicaDivergence, Rank: &v.odd[0],
			Evidence: fmt.Sprintf("the weights of %s were not those of the other %s", collective.NameRanks(v.odd), spec.Count(len(v.ranks)-len(v.odd), "rank")),
			Advice:   "Its device or its link corrupted data without an error. Drain the node and test its memory, unless its device is of another kind, which may round differently.",
		}
	}
	cause := &spec.Cause{
		Code:     spec.CauseReplicaDivergence,
		Evidence: fmt.Sprintf("the %d ranks had %d different copies of the weights, and no majority says which is right", len(v.ranks), v.versions),
		Advice: "Run again on three or more ranks, which names the odd one out. " +
			"If the nodes have different kinds of device, they may only round differently: use one kind, or train.zero: 1.",
	}
	if tensorParallel {
		cause.Advice = "Run again on three or more ranks without train.tensor_parallel, which names the odd one out. " +
			"If the ranks have different kinds of device, they may only round differently: use one kind."
	}
	return cause
}

// blameSums names a tensor-parallel group whose ranks got different results from an all-reduce.
func blameSums(v vote, step int) *spec.Cause {
	cause := &spec.Cause{
		Code:     spec.CauseReplicaDivergence,
		Evidence: fmt.Sprintf("at step %d, an all-reduce of a split layer gave different results to %s", step, collective.NameRanks(v.ranks)),
		Advice:   "A device or a link between these ranks corrupted data without an error. Run a checked all_reduce benchmark on their nodes.",
	}
	if !v.tied {
		cause.Rank = &v.odd[0]
		cause.Evidence += fmt.Sprintf("; most agreed, and %s did not", collective.NameRanks(v.odd))
	}
	return cause
}
