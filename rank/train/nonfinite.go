package train

import (
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"ringside/rank/collective"
	"ringside/rank/train/model"
	"ringside/spec"
)

// observation is what one rank saw in its own buffers, in the form that ranks exchange.
type observation []float64

const (
	foundLoss     = iota // the sum of the rank's losses
	foundTensors         // how many tensors have non-finite gradient elements
	foundFirst           // the index of the first such tensor
	foundElements        // how many that one has
	foundCount
)

func (t totals) observation() observation {
	f := make(observation, foundCount)
	f[foundLoss] = t.sums[model.SumRowLoss] + t.sums[model.SumTokenLoss]
	for i, count := range slices.Backward(t.counts) {
		if count > 0 {
			f[foundTensors]++
			f[foundFirst] = float64(i)
			f[foundElements] = count
		}
	}
	return f
}

// onNonfinite ends the run with a cause, unless the spec says to continue. Every rank calls it at the same step.
func (e *engine) onNonfinite(ctx context.Context, seen scalars) error {
	// Once a run has diverged, every step gets here, so warn only at powers of two.
	keepGoing := e.Job.Spec.OnNonfinite == spec.NonfiniteContinue
	e.faults++
	if keepGoing && bits.OnesCount(uint(e.faults)) != 1 {
		return nil
	}
	// The first rank to exit gets the others stopped. No rank leaves the gather below
	// before all have entered it, so by then all have emitted their points.
	if !keepGoing {
		if err := e.leave(); err != nil {
			return err
		}
	}
	observations, err := e.gatherFloats(ctx, seen.local.observation()...)
	if err != nil {
		return err
	}
	cause := blame(observations, e.model.Params)
	if cause == nil {
		cause, err = e.blameReduction(ctx)
		if err != nil {
			return err
		}
	}
	cause.Evidence = fmt.Sprintf("at step %d, %s", e.step, cause.Evidence)
	if e.scaler.spec != nil && cause.Code == spec.CauseNonfiniteGradient {
		cause.Evidence += fmt.Sprintf("; the loss scale was at its minimum, %g", e.scaler.Scale)
	}
	if !keepGoing {
		return cause
	}
	if e.Job.Rank == 0 {
		fmt.Fprintf(e.Log, "warning: %s; the update is skipped (%d so far)\n", cause.Evidence, e.skipped)
	}
	return nil
}

// blame names the first rank whose own gradient, or else loss, was not finite. It is nil if there is none.
func blame(observations [][]float64, params []model.Param) *spec.Cause {
	var badGrads, badLosses []int
	for rank, f := range observations {
		if f[foundTensors] > 0 {
			badGrads = append(badGrads, rank)
		}
		if !isFinite(f[foundLoss]) {
			badLosses = append(badLosses, rank)
		}
	}
	switch {
	case badGrads != nil:
		rank := badGrads[0]
		tensor, what := observation(observations[rank]).describe(params)
		return spread(&spec.Cause{
			Code: spec.CauseNonfiniteGradient, Tensor: tensor,
			Evidence: fmt.Sprintf("rank %d had %s before the reduction", rank, what),
		}, badGrads, len(observations))
	case badLosses != nil:
		rank := badLosses[0]
		return spread(&spec.Cause{
			Code:     spec.CauseNonfiniteLoss,
			Evidence: fmt.Sprintf("rank %d had a loss of %v, though every gradient was finite", rank, observations[rank][foundLoss]),
		}, badLosses, len(observations))
	}
	return nil
}

func (f observation) describe(params []model.Param) (tensor, what string) {
	p := params[int(f[foundFirst])]
	what = fmt.Sprintf("NaN or Inf in %.0f of the %d gradient elements of %s", f[foundElements], p.Whole().Len(), p.Name)
	if others := f[foundTensors] - 1; others > 0 {
		what += fmt.Sprintf(", and in %.0f more of the %d tensors,", others, len(params))
	}
	return p.Name, what
}

const divergedAdvice = "Lower train.optimizer.lr, and look for NaN, Inf or huge values in the data and the starting weights."

// spread completes a cause with how many ranks had the fault, which says where to look.
func spread(cause *spec.Cause, bad []int, ranks int) *spec.Cause {
	cause.Rank = &bad[0]
	cause.Advice = divergedAdvice
	switch {
	case ranks == 1:
		return cause
	case len(bad) == ranks:
		cause.Evidence += fmt.Sprintf("; all %d ranks had such values", ranks)
		return cause
	case len(bad) == 1:
		cause.Evidence += "; no other rank did"
	default:
		cause.Evidence += fmt.Sprintf("; of %d ranks, %s had such values", ranks, collective.NameRanks(bad))
	}
	cause.Advice = "Ranks share their weights, so look at what this one has alone: its rows of the step's batch, and its device. " +
		"If the same node fails on other data, take it out of service."
	return cause
}

// blameReduction explains a reduced gradient that is not finite although each rank's was.
func (e *engine) blameReduction(ctx context.Context) (*spec.Cause, error) {
	e.state.CountNonfinite(e.tally.counts())
	seen, err := e.agree(ctx, false)
	if err != nil {
		return nil, err
	}
	for i, count := range seen.global.counts {
		seen.global.counts[i] = math.Ceil(count / e.copiesInGroup(i))
	}
	tensor, what := seen.global.observation().describe(e.model.Params)
	return &spec.Cause{
		Code: spec.CauseNonfiniteGradient, Tensor: tensor,
		Evidence: "there was " + what + " after the reduction, though every rank's own gradient was finite",
		Advice:   "If the gradient norm was growing, the reduction overflowed: lower train.optimizer.lr. If not, run a checked all_reduce benchmark on these nodes.",
	}, nil
}
