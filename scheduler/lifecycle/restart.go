package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

const (
	firstBackOff = time.Second
	lastBackOff  = 5 * time.Minute
	// steadyAfter is how long an attempt must last for its failure to count as a new one, and not a failed start.
	steadyAfter     = 10 * time.Minute
	maxPortClashes  = 3
	maxFailedChecks = 5
	maxNodeFaults   = 5
	maxAvoided      = 16
)

// conclude says what becomes of a run whose attempt has ended. requeueReason is empty unless it is to be queued again.
func conclude(run *store.Run, attempt *store.Attempt, requeueReason string, now store.Time) {
	switch {
	case requeueReason == "":
		run.State = attempt.Outcome
		run.Reason = attempt.Reason
		run.Cause = attempt.Cause
		run.EndedAt = &now
	case run.Retry.Cancelled != "":
		run.State = spec.Cancelled
		run.Reason = run.Retry.Cancelled
		run.EndedAt = &now
	default:
		run.State = spec.Queued
		run.Reason = requeueReason + ": " + attempt.Reason
	}
}

// nextAttempt words why the run is queued again, and is empty if it is not.
func (w *attemptWrite) nextAttempt() string {
	run := w.run
	attempt := w.attempt
	retry := &run.Retry
	cause := attempt.Cause
	steady := isSteady(attempt, w.tx.Now)
	switch {
	case isReplacingStraggler(run, attempt):
		return w.leaveStraggler()
	case attempt.Outcome == spec.Queued:
		return "waiting to start again"
	case cause == nil, run.Spec.Shell != nil && attempt.RunningAt != nil:
		return ""
	case cause.Code == spec.CausePortInUse && !steady && retry.PortClashes < maxPortClashes:
		retry.PortClashes++
		return "starting again on other ports"
	case cause.Code == spec.CauseNodeFault && retry.NodeFaults < maxNodeFaults:
		retry.NodeFaults++
		avoidCulprit(retry, cause)
		return "a node failed it, so it is placed again"
	case run.Spec.Preflight && attempt.Held && otherNodesMayPass(cause) && len(run.Spec.Hosts) == 0 && retry.FailedChecks < maxFailedChecks:
		retry.FailedChecks++
		return "the preflight check failed, so it is placed again"
	case run.Kind == spec.KindDiagnose && run.Suspects != nil:
		return ""
	case retry.Restarts >= run.Spec.MaxRestarts, cause.Code == spec.CauseTimeLimit, cause.Code == spec.CauseCheckFailed:
		return ""
	}
	if w.endsForRepeatedError(steady) {
		return ""
	}
	return w.spendRestart(steady)
}

func (w *attemptWrite) spendRestart(steady bool) (reason string) {
	retry := &w.run.Retry
	cause := w.attempt.Cause
	if steady || madeProgress(retry.Reached, w.failure.reached) {
		retry.Streak = 0
	}
	var pause time.Duration
	if !isPlainNodeFault(cause, retry.Blamed) {
		pause = backOff(retry.Streak)
		retry.Streak++
	}
	retry.Restarts++
	retry.NotBefore = 0
	retry.Reached = w.failure.reached
	retry.Blamed = cause.Node
	retry.PortClashes = 0
	retry.FailedChecks = 0
	retry.NodeFaults = 0
	avoidCulprit(retry, cause)
	reason = fmt.Sprintf("restart %d of %d", retry.Restarts, w.run.Spec.MaxRestarts)
	if pause == 0 {
		return reason
	}
	retry.NotBefore = w.tx.Now.Add(pause)
	return fmt.Sprintf("%s, after %v", reason, spec.Duration(pause))
}

// backOff is the pause before a restart that follows so many others, with no progress between them.
func backOff(streak int) time.Duration {
	if streak == 0 {
		return 0
	}
	return min(firstBackOff<<min(streak-1, 16), lastBackOff)
}

// isPlainNodeFault reports whether a failure says nothing about the next attempt's chances. One node's second fault in a row does.
func isPlainNodeFault(cause *spec.Cause, lastBlamed string) bool {
	return cause.Origin() == spec.OriginNode && cause.Node != "" && cause.Node != lastBlamed
}

func isSteady(attempt *store.Attempt, now store.Time) bool {
	return now > attempt.PlacedAt.Add(steadyAfter)
}

func avoidCulprit(retry *store.Retry, cause *spec.Cause) {
	if verdict.BlamesNode(cause) {
		avoid(retry, cause.Node)
	}
}

// avoid keeps later attempts off a node. Only the latest maxAvoided nodes are remembered.
func avoid(retry *store.Retry, node string) {
	retry.Avoid = slices.DeleteFunc(retry.Avoid, func(other string) bool { return other == node })
	retry.Avoid = append(retry.Avoid[max(len(retry.Avoid)+1-maxAvoided, 0):], node)
}

// otherNodesMayPass reports whether other nodes may do better than those that a preflight check failed on.
func otherNodesMayPass(cause *spec.Cause) bool {
	return cause.Code == spec.CauseBadNode || cause.Code == spec.CauseBadLink || cause.Code == spec.CauseUndecided || verdict.BlamesHardware(cause)
}
