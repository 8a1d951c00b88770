package scheduler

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

// conclude says what becomes of a run whose attempt has ended. again is why it is queued again, or empty.
func conclude(run *store.Run, attempt *store.Attempt, again string, now store.Time) {
	switch {
	case again == "":
		run.State, run.Reason, run.Cause, run.EndedAt = attempt.Outcome, attempt.Reason, attempt.Cause, &now
	case run.Retry.Cancelled != "":
		run.State, run.Reason, run.EndedAt = spec.Cancelled, run.Retry.Cancelled, &now
	default:
		run.State, run.Reason = spec.Queued, again+": "+attempt.Reason
	}
}

// nextAttempt words why the run is queued again, and is empty if it is not.
func nextAttempt(run *store.Run, attempt *store.Attempt, now store.Time) string {
	retry, cause := &run.Retry, attempt.Cause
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
	case run.Spec.Preflight && attempt.Held && failedCheck(cause) && len(run.Spec.Hosts) == 0 && retry.FailedChecks < maxFailedChecks:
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

func avoid(retry *store.Retry, node string) {
	if !slices.Contains(retry.Avoid, node) {
		retry.Avoid = append(retry.Avoid[max(len(retry.Avoid)+1-maxAvoided, 0):], node)
	}
}

// failedCheck reports whether other nodes may do better than those that a preflight check failed on.
func failedCheck(cause *spec.Cause) bool {
	return cause.Code == spec.CauseBadNode || cause.Code == spec.CauseBadLink || cause.Code == spec.CauseUndecided || verdict.BlamesHardware(cause)
}
