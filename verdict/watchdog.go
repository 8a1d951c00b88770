package verdict

import (
	"fmt"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
)

const (
	adviceOutOfStep = "Every rank must make the same collectives in the same order, with the same sizes. Look for one in a branch that only some ranks take, " +
		"such as logging or saving on rank 0, and for ranks with different numbers of batches. TORCH_DISTRIBUTED_DEBUG=DETAIL checks each call."
	adviceBehind = "The others finished the collective that this rank is still in. Look for a call or a size that depends on the rank, " +
		"which TORCH_DISTRIBUTED_DEBUG=DETAIL checks. If there is none, check this rank's GPU and network link."
)

// compareWaits gives what the watchdog's lines show beyond a timeout: a rank that is out of step, or a mismatch
// with no majority. It is nil if they show neither.
func compareWaits(watchdog runlog.Watchdog) *spec.Cause {
	if watchdog.Mixed || len(watchdog.Waits) != 2 {
		return nil
	}
	few, many := watchdog.Waits[0], watchdog.Waits[1]
	if len(few.Ranks) > len(many.Ranks) {
		few, many = many, few
	}
	cause := &spec.Cause{
		Code:     spec.CauseCollectiveMismatch,
		Evidence: fmt.Sprintf("the watchdog found %s, and %s", describeWaiters(few), describeWaiters(many)),
		Advice:   adviceOutOfStep,
	}
	if len(few.Ranks) > 1 || len(many.Ranks) == 1 {
		sameTurn := few.Call.Sequence == many.Call.Sequence && few.Call.Sequence != 0
		if !sameTurn {
			return nil
		}
		return cause
	}
	alike := few.Call.Op == many.Call.Op && few.Call.Size == many.Call.Size
	if alike && few.Call.Sequence == many.Call.Sequence+1 {
		return nil // It got its data before the others stalled, and waits for them in the next call.
	}
	cause.WorldRank = new(few.Ranks[0])
	cause.Line = few.Line
	if few.Call.Sequence < many.Call.Sequence {
		cause.PointsAt = spec.OriginNone
		cause.Advice = adviceBehind
		if alike {
			cause.Code = spec.CauseCollectiveTimeout
		}
	}
	return cause
}

// describeWaiters words a wait, as in "3 ranks in BROADCAST 7040 of size 9000".
func describeWaiters(wait runlog.Wait) string {
	text := fmt.Sprintf("%d ranks in %s", len(wait.Ranks), wait.Call.Op)
	if len(wait.Ranks) == 1 {
		text = fmt.Sprintf("rank %d in %s", wait.Ranks[0], wait.Call.Op)
	}
	if wait.Call.Sequence != 0 {
		text += fmt.Sprintf(" %d", wait.Call.Sequence)
	}
	if wait.Call.Size != "" {
		text += " of size " + wait.Call.Size
	}
	return text
}

// outOfStep is [compareWaits] over the logs of all processes. It names the process and the node of the rank that it finds.
func outOfStep(s *spec.Spec, endings []Ending) *spec.Cause {
	var all runlog.Watchdog
	for _, e := range endings {
		all.Merge(e.Watchdog)
		// A process that is one rank, and is given another number, waited in a subgroup.
		if !s.HasLauncher() && slices.ContainsFunc(e.Watchdog.Waits, func(w runlog.Wait) bool { return !slices.Contains(w.Ranks, e.Rank) }) {
			return nil
		}
	}
	cause := compareWaits(all)
	if cause == nil || cause.WorldRank == nil {
		return cause
	}
	for _, e := range endings {
		if slices.ContainsFunc(e.Watchdog.Waits, func(w runlog.Wait) bool { return slices.Contains(w.Ranks, *cause.WorldRank) }) {
			cause.Rank = new(e.Rank)
			cause.Node = e.Node
		}
	}
	return cause
}
