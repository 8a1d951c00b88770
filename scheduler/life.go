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

// Fail stops an attempt for a cause, unless it is stopping already.
func Fail(tx *store.Tx, attemptID string, cause spec.Cause) error {
	l, err := loadLife(tx, attemptID)
	if err != nil || l.attempt.Outcome != "" {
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

// stop tells every node to end its share. The first outcome that is asked for stands.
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
	if l.ended() || l.attempt.FoundAt != nil {
		return nil
	}
	l.attempt.Finding, l.attempt.FoundAt = &cause, &l.tx.Now
	if l.attempt.Outcome != "" {
		return l.tx.SaveAttempt(l.attempt)
	}
	return l.stop(spec.Failed, verdict.Summarise(&cause))
}

// advance takes the step, if any, that the attempt's shares and processes now allow.
func (l *life) advance() error {
	if l.ended() {
		return nil
	}
	active, err := l.tx.HasShare(l.attempt.ID, store.ShareActive)
	switch {
	case err != nil:
		return err
	case !active:
		return l.finish()
	case l.run.State != spec.Starting:
		return nil
	case l.attempt.Held:
		if l.attempt.Held, err = l.tx.HasUnreadyShare(l.attempt.ID); l.attempt.Held || err != nil {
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
	attempt := l.attempt
	if attempt.Outcome == spec.Queued && evidence.allFinished() {
		attempt.Outcome = "" // the preemption came too late to matter
	}
	switch attempt.Outcome {
	case spec.Failed:
		attempt.Cause, err = l.cause(evidence)
	case "":
		attempt.Outcome, attempt.Reason = spec.Succeeded, describeSize(l.run)+" finished"
		if l.run.Kind == spec.KindDiagnose {
			attempt.Reason = "found no fault in " + describeSize(l.run)
		}
		err = l.check(evidence)
		attempt.Cause = verdict.FailedCheck(l.run.Checks)
	}
	if err == nil {
		err = l.explainHang(attempt.Cause, evidence)
	}
	if err == nil {
		err = l.blameFailure(attempt.Cause)
	}
	if err != nil {
		return err
	}
	if attempt.Cause != nil {
		attempt.Outcome, attempt.Reason = spec.Failed, verdict.Summarise(attempt.Cause)
	}
	attempt.EndedAt = &l.tx.Now
	if err := l.tx.SaveAttempt(attempt); err != nil {
		return err
	}
	conclude(l.run, attempt, l.tx.Now)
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
