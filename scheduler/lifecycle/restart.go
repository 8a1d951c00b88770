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
func nextAttempt(run *store.Run, attempt *store.Attempt, now store.Time) string {
	retry := &run.Retry
	cause := attempt.Cause
	steady := isSteady(attempt, now)
	switch {
	case attempt.Outcome == spec.Queued:
		return "waiting to start again"
	case cause == nil:
		return ""
	case cause.Code == spec.CausePortInUse && !steady && retry.PortClashes < maxPortClashes:
		retry.PortClashes++
		return "starting again on other ports"
	case cause.Code == spec.CauseNodeFault && retry.NodeFaults < maxNodeFaults:
		retry.NodeFaults++
		return "a node failed it, so it is placed again"
	case run.Spec.Preflight && attempt.Held && otherNodesMayPass(cause) && len(run.Spec.Hosts) == 0 && retry.FailedChecks < maxFailedChecks:
		retry.FailedChecks++
		return "the preflight check failed, so it is placed again"
	case run.Kind == spec.KindDiagnose && run.Suspects != nil:
		return ""
	case retry.Restarts >= run.Spec.MaxRestarts, cause.Code == spec.CauseTimeLimit, cause.Code == spec.CauseCheckFailed:
		return ""
	}
	if steady {
		retry.Streak = 0
	}
	pause := min(firstBackOff<<min(retry.Streak, 16), lastBackOff)
	retry.Restarts++
	retry.Streak++
	retry.NotBefore = now.Add(pause)
	retry.PortClashes = 0
	retry.FailedChecks = 0
	retry.NodeFaults = 0
	if verdict.BlamesNode(cause) {
		avoid(retry, cause.Node)
	}
	return fmt.Sprintf("restart %d of %d, after %v", retry.Restarts, run.Spec.MaxRestarts, spec.Duration(pause))
}

func isSteady(attempt *store.Attempt, now store.Time) bool {
	return now > attempt.PlacedAt.Add(steadyAfter)
}

// avoid keeps later attempts off a node. Only the latest maxAvoided nodes are remembered.
func avoid(retry *store.Retry, node string) {
	if !slices.Contains(retry.Avoid, node) {
		retry.Avoid = append(retry.Avoid[max(len(retry.Avoid)+1-maxAvoided, 0):], node)
	}
}

// otherNodesMayPass reports whether other nodes may do better than those that a preflight check failed on.
func otherNodesMayPass(cause *spec.Cause) bool {
	return cause.Code == spec.CauseBadNode || cause.Code == spec.CauseBadLink || cause.Code == spec.CauseUndecided || verdict.BlamesHardware(cause)
}
