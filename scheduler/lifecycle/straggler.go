package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// With on_straggler: replace, a verdict is noted on the run, and the scheduler looks for a spare while it stands.
// The attempt is then stopped as for a preemption, and the run holds the spare until it has started again.

const (
	maxReplacements = 8
	// builtInVerdictLasts bounds the wait for a spare, since built-in ranks never say that a straggler has recovered.
	builtInVerdictLasts = 10 * time.Minute
)

// replacesStragglers reports whether the run would still replace a straggler's node.
func replacesStragglers(run *store.Run) bool {
	return run.Spec.OnStraggler == spec.StragglerReplace && !run.Retry.KeepsStragglers
}

// isNewStraggler reports whether a verdict is one that the run would act on, and has not noted.
func isNewStraggler(run *store.Run, found *spec.Cause) bool {
	if found.Code != spec.CauseStraggler || found.Node == "" || !replacesStragglers(run) {
		return false
	}
	noted := run.Retry.Straggler
	return noted == nil || noted.Node != found.Node || !noted.Cause.SameCulprit(found)
}

// hasRecovered reports whether the verdict on the ranks' pace, which may be nil, no longer is the straggler that waits for a spare.
func hasRecovered(run *store.Run, found *spec.Cause) bool {
	noted := run.Retry.Straggler
	return noted != nil && (found == nil || found.Code != spec.CauseStraggler || found.Node != noted.Node)
}

// noteStraggler asks for a spare, or has the warning say why there will be none. It passes over other warnings. The caller saves the run.
func (w *attemptWrite) noteStraggler(warning *spec.Cause) error {
	if !isUnderWay(w.attempt) || !isNewStraggler(w.run, warning) {
		return nil
	}
	allocation, err := w.tx.Allocation(w.attempt.ID, warning.Node)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	retry := &w.run.Retry
	slow := store.SlowRank{Node: warning.Node, Place: allocation.Place, WorldRank: warning.WorldRank}
	if why := whyNotReplaced(retry, slow); why != "" {
		retry.Straggler = nil
		retry.KeepsStragglers = true
		warning.Evidence += ". " + why + ", so no more nodes are replaced"
		return nil
	}
	retry.Straggler = &store.Straggler{SlowRank: slow, Cause: *warning}
	if !warning.Probe {
		retry.Straggler.Until = w.tx.Now.Add(builtInVerdictLasts)
	}
	warning.Advice += " Its node is replaced only if a spare is free while it is slow."
	return nil
}

// whyNotReplaced is empty if another node may help.
func whyNotReplaced(retry *store.Retry, slow store.SlowRank) string {
	for _, earlier := range retry.Replaced {
		sameRank := earlier.Place == slow.Place
		if earlier.WorldRank != nil && slow.WorldRank != nil {
			sameRank = *earlier.WorldRank == *slow.WorldRank
		}
		if sameRank && earlier.Node != slow.Node {
			return fmt.Sprintf("The slowness followed the rank from %s to %s, which points at its own work or data", earlier.Node, slow.Node)
		}
	}
	if len(retry.Replaced) >= maxReplacements {
		return fmt.Sprintf("The run has replaced %d slow nodes already", len(retry.Replaced))
	}
	return ""
}

// ReplaceStraggler stops a running run's attempt, so that the next has a spare in the place of its straggler's node.
func ReplaceStraggler(tx *store.Tx, run *store.Run, spare placement.Allocation) error {
	straggler := run.Retry.Straggler
	if straggler == nil { // it has recovered since the plan was made
		return nil
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil || !isUnderWay(attempt) {
		return err
	}
	straggler.Spare = spare.Node
	straggler.SpareSlots = spare.Slots
	w := attemptWrite{tx: tx, run: run, attempt: attempt}
	return w.stop(spec.Queued, verdict.Summarise(&straggler.Cause))
}

// isReplacingStraggler reports whether that is what the attempt was stopped for.
func isReplacingStraggler(run *store.Run, attempt *store.Attempt) bool {
	return attempt.Outcome == spec.Queued && run.Retry.Straggler != nil && run.Retry.Straggler.Spare != ""
}

// leaveStraggler gives the ended attempt its cause, and words why the run is queued again.
func (w *attemptWrite) leaveStraggler() string {
	retry := &w.run.Retry
	straggler := retry.Straggler
	w.attempt.Cause = new(straggler.Cause)
	retry.Replaced = append(retry.Replaced, straggler.SlowRank)
	retry.Avoid = slices.DeleteFunc(retry.Avoid, func(node string) bool { return node == straggler.Spare })
	avoid(retry, straggler.Node)
	return fmt.Sprintf("starting again with %s in the place of %s", straggler.Spare, straggler.Node)
}
