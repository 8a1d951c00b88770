package lifecycle

import (
	"errors"
	"slices"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

const (
	// holdFor is how long a run that restarts keeps its sound nodes. A node can reboot in that time.
	holdFor = 10 * time.Minute
	// longestHeldBackOff is the longest for which nodes stand idle. A run that waits longer is in a crash loop.
	longestHeldBackOff = time.Minute
)

// MayRestart reports whether an attempt has been stopped for a fault that its run may start again after.
// The run then keeps each slot as it comes free.
func MayRestart(run *store.Run, attempt *store.Attempt) bool {
	switch {
	case run.Retry.Cancelled != "":
		return false
	case attempt.Outcome != spec.Failed:
		return isReplacingStraggler(run, attempt)
	case hasFault(attempt, spec.CauseTimeLimit):
		return false
	case hasFault(attempt, spec.CauseNodeFault), run.Spec.Preflight && attempt.Held:
		return true
	}
	return run.Retry.Restarts < run.Spec.MaxRestarts
}

// beginHold is for a run that is queued again. One that was preempted or used up its time waits its turn.
func (w *attemptWrite) beginHold() {
	cause := w.attempt.Cause
	retry := &w.run.Retry
	crashLoops := retry.NotBefore > w.tx.Now.Add(longestHeldBackOff)
	if cause == nil || cause.Code == spec.CauseTimeLimit || crashLoops || w.run.Held() {
		return
	}
	retry.HoldUntil = w.tx.Now.Add(holdFor)
}

// EndHold is how a run that waits to restart is preempted.
func EndHold(tx *store.Tx, runID int64) error {
	run, err := tx.Run(runID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || run.State != spec.Queued {
		return err
	}
	run.Retry.HoldUntil = 0
	return tx.SaveRun(run)
}

// settleRetry is for a run that is placed. A blamed node that it takes all the same counts as sound until it is blamed again.
func settleRetry(retry *store.Retry, allocations []placement.Allocation) {
	retry.HoldUntil = 0
	retry.Straggler = nil
	retry.Avoid = slices.DeleteFunc(retry.Avoid, func(node string) bool {
		return slices.ContainsFunc(allocations, func(a placement.Allocation) bool { return a.Node == node })
	})
}
