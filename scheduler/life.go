package scheduler

import (
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// life moves one attempt and its run on, within one write.
type life struct {
	tx      *store.Tx
	run     *store.Run
	attempt *store.Attempt
}

func loadLife(tx *store.Tx, attemptID string) (*life, error) {
	attempt, err := tx.Attempt(attemptID)
	if err != nil {
		return nil, err
	}
	run, err := tx.Run(attempt.RunID)
	return &life{tx, run, attempt}, err
}

// Fail stops an attempt for a cause, unless it is stopping already for more than a timer.
func Fail(tx *store.Tx, attemptID string, cause spec.Cause) error {
	l, err := loadLife(tx, attemptID)
	if err != nil || l.attempt.Outcome != "" && (isTimer(&cause) || !isTimer(l.attempt.Fault)) {
		return err
	}
	return l.fail(cause)
}

// Warn takes what an attempt's output shows. A value that is not finite fails the attempt if its spec says so.
func Warn(tx *store.Tx, attemptID string, warnings []spec.Cause) error {
	l, err := loadLife(tx, attemptID)
	if err != nil || l.ended() {
		return err
	}
	return l.warn(warnings)
}

func (l *life) warn(warnings []spec.Cause) (err error) {
	for i := 0; i < len(warnings) && err == nil; i++ {
		warning := warnings[i]
		switch {
		case warning.Nonfinite() && l.run.Spec.OnNonfinite == spec.NonfiniteFail:
			err = l.fail(warning)
		case !slices.ContainsFunc(l.run.Warnings, func(w spec.Cause) bool { return w.Code == warning.Code }):
			l.run.Warnings = append(l.run.Warnings, warning)
			if err = l.tx.SaveRun(l.run); err == nil && warning.Nonfinite() {
				err = announce(l.tx, spec.EventRunNonfinite, l.run, "went non-finite, and goes on: "+verdict.Summarise(&warning))
			}
		}
	}
	return err
}

func (l *life) ended() bool { return l.attempt.EndedAt != nil }

// stop tells every node to end its allocation. The first outcome that is asked for stands.
func (l *life) stop(outcome spec.State, reason string) error {
	if l.ended() || l.attempt.Outcome != "" {
		return nil
	}
	l.attempt.Outcome, l.attempt.Reason, l.attempt.StoppedAt = outcome, reason, &l.tx.Now
	if err := l.tx.SaveAttempt(l.attempt); err != nil {
		return err
	}
	l.run.State, l.run.Reason = spec.Stopping, reason
	return l.tx.SaveRun(l.run)
}

// fail stops the attempt for a fault that is not a process's own.
func (l *life) fail(cause spec.Cause) error {
	switch {
	case l.ended():
		return nil
	case l.attempt.FoundAt == nil:
	case isTimer(l.attempt.Fault) && l.attempt.Cause == nil:
		// The timer may yet prove wrong, and then this is why the attempt failed.
		l.attempt.Cause = &cause
		return l.tx.SaveAttempt(l.attempt)
	default:
		return nil
	}
	l.attempt.Fault = &cause
	l.attempt.FoundAt = &l.tx.Now
	if l.attempt.Outcome != "" {
		return l.tx.SaveAttempt(l.attempt)
	}
	return l.stop(spec.Failed, verdict.Summarise(&cause))
}

// advance takes the step, if any, that the attempt's allocations and processes now allow.
func (l *life) advance() error {
	if l.ended() {
		return nil
	}
	active, err := l.tx.HasAllocation(l.attempt.ID, store.AllocationActive)
	switch {
	case err != nil:
		return err
	case !active:
		return l.finish()
	case l.run.State != spec.Starting:
		return nil
	case l.attempt.Held:
		if l.attempt.Held, err = l.tx.HasUnreadyAllocation(l.attempt.ID); l.attempt.Held || err != nil {
			return err
		}
		return l.tx.SaveAttempt(l.attempt)
	}
	if pending, err := l.tx.HasRank(l.attempt.ID, spec.RankPending); pending || err != nil {
		return err
	}
	if err := l.tx.SetRunning(l.attempt); err != nil {
		return err
	}
	l.run.State, l.run.Reason = spec.Running, "running "+describeSize(l.run)
	return l.tx.SaveRun(l.run)
}

// finish judges an attempt whose output is all stored, and ends its run or queues it again.
func (l *life) finish() error {
	evidence, err := l.gather()
	if err != nil {
		return err
	}
	if evidence.allFinished() {
		l.forgiveLateStop()
	}
	if err := l.judge(evidence); err != nil {
		return err
	}
	noteHeldFiles(l.run, evidence.allocations...)
	return l.end()
}

// forgiveLateStop is for an attempt whose ranks all ended well before any was told to stop.
// A preemption or a timer then came too late to matter, as while the server was down.
func (l *life) forgiveLateStop() {
	attempt := l.attempt
	switch {
	case attempt.Outcome == spec.Queued:
		attempt.Outcome = ""
	case attempt.Outcome == spec.Failed && isTimer(attempt.Fault):
		attempt.Fault = attempt.Cause
		if attempt.Fault == nil {
			attempt.Outcome = ""
		}
	}
}

// judge sets the attempt's outcome, its reason and any cause.
func (l *life) judge(e *evidence) (err error) {
	attempt := l.attempt
	attempt.Cause = nil
	switch attempt.Outcome {
	case spec.Failed:
		attempt.Cause, err = l.cause(e)
	case "":
		attempt.Outcome = spec.Succeeded
		attempt.Reason = describeSize(l.run) + " finished"
		if l.run.Kind == spec.KindDiagnose {
			attempt.Reason = "found no fault in " + describeSize(l.run)
		}
		err = l.check(e)
		attempt.Cause = verdict.FailedCheck(l.run.Checks)
	}
	if err != nil || attempt.Cause == nil {
		return err
	}
	if err := l.explainHang(attempt.Cause, e); err != nil {
		return err
	}
	noteIgnoredPaths(attempt.Cause, e.allocations)
	attempt.Outcome = spec.Failed
	attempt.Reason = verdict.Summarise(attempt.Cause)
	return l.blameFailure(attempt.Cause)
}

// end closes an attempt that has been judged.
func (l *life) end() error {
	attempt := l.attempt
	again, err := l.settleFiles()
	if err != nil {
		return err
	}
	if again == "" {
		again = nextAttempt(l.run, attempt, l.tx.Now)
	}
	attempt.EndedAt = &l.tx.Now
	if err := l.tx.SaveAttempt(attempt); err != nil {
		return err
	}
	conclude(l.run, attempt, again, l.tx.Now)
	if attempt.Cause != nil && attempt.Cause.Nonfinite() {
		if err := announce(l.tx, spec.EventRunNonfinite, l.run, "went non-finite: "+attempt.Reason); err != nil {
			return err
		}
	}
	return saveRun(l.tx, l.run)
}

// saveRun also announces a run's end.
func saveRun(tx *store.Tx, run *store.Run) error {
	if err := tx.SaveRun(run); err != nil || !run.State.Ended() {
		return err
	}
	return announce(tx, spec.EventRunEnded, run, string(run.State)+": "+run.Reason)
}

func announce(tx *store.Tx, kind string, run *store.Run, what string) error {
	return tx.Announce(spec.Event{Type: kind, Text: fmt.Sprintf("run %d (%s) %s", run.ID, run.Name, what), Run: new(run.Summary())})
}

// WarnOfRank takes a built-in rank's warning, and adds the node of the rank that it names.
func WarnOfRank(tx *store.Tx, attemptID string, warning spec.Cause) error {
	if warning.Rank != nil {
		if p, err := tx.Process(attemptID, *warning.Rank); err == nil { // a warning is worth keeping without it
			warning.Node = p.Node
		}
	}
	return Warn(tx, attemptID, []spec.Cause{warning})
}
