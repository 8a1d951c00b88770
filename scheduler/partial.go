package scheduler

import (
	"fmt"

	"ringside/spec"
)

// An attempt is partial if a node that ran ranks did not pass on its files, as when it was lost. The
// others' files are often a whole checkpoint, and so the next attempt gets them. They may also be half of one.

// settleFiles deals with the kept files once an attempt has been judged. It words why they make the run start again, and is otherwise empty.
func (l *life) settleFiles() (again string, err error) {
	if !l.run.Spec.KeepsFiles() {
		return "", nil
	}
	partial, err := l.tx.IsPartial(l.attempt)
	if err != nil {
		return "", err
	}
	retry := &l.run.Retry
	if isSteady(l.attempt, l.tx.Now) {
		retry.PartialSince = 0
	}
	if partial && retry.PartialSince == 0 {
		retry.PartialSince = l.attempt.Number
	}
	if err := l.settleReplaced(partial); err != nil {
		return "", err
	}
	return l.fallBack()
}

// settleReplaced deletes the earlier files that the attempt has made needless.
func (l *life) settleReplaced(partial bool) error {
	if l.attempt.Number == 1 {
		return nil
	}
	if partial {
		return l.tx.SpareReplaced(l.attempt)
	}
	if l.attempt.Outcome != spec.Succeeded { // its ranks may have been stopped in the middle of a file
		if err := l.tx.SpareOverwritten(l.attempt); err != nil {
			return err
		}
	}
	return l.tx.DropReplaced(l.attempt)
}

// fallBack gives up a partial attempt's files when the ranks seem unable to start from them: they have soon
// failed by themselves in the second attempt since, or in the last that they had. It words that, and is otherwise empty.
func (l *life) fallBack() (reason string, err error) {
	retry := &l.run.Retry
	since := retry.PartialSince
	failedByThemselves := l.attempt.Cause != nil && l.attempt.Fault == nil && l.attempt.Cause.Code != spec.CauseCheckFailed
	if since == 0 || since == l.attempt.Number || !failedByThemselves {
		return "", nil
	}
	if l.attempt.Number == since+1 && retry.Restarts < l.run.Spec.MaxRestarts {
		return "", nil
	}
	retry.PartialSince = 0
	withdrawn, err := l.tx.WithdrawPartial(l.run.ID, since)
	if err != nil || len(withdrawn) == 0 {
		return "", err
	}
	l.run.Warnings = append(l.run.Warnings, spec.Cause{Code: spec.CausePartialFiles,
		Evidence: fmt.Sprintf("attempt %d failed with the files of attempt %d, which lack those of a node; later attempts go without them", l.attempt.Number, withdrawn[0]),
		Advice:   "They are still among the run's artifacts. A checkpoint outlasts any node if it is on shared storage."})
	return fmt.Sprintf("starting again without the files of attempt %d", withdrawn[0]), nil
}
