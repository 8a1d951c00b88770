package lifecycle

import (
	"fmt"

	"ringside/spec"
)

// An attempt is partial if a node that ran ranks did not pass on its files, as when it was lost. Its last snapshot
// and the others' files are often a whole checkpoint, and so the next attempt gets them. They may also be half of one.

// settleFiles deals with the kept files once an attempt has been judged. If they make the run start again, it returns the reason.
func (w *attemptWrite) settleFiles() (requeueReason string, err error) {
	if !w.run.Spec.KeepsFiles() {
		return "", nil
	}
	if w.run.Spec.MaxRestarts > 0 {
		if err := w.tx.SettleSnapshots(w.attempt, w.run.Spec.HasFolderPerRank()); err != nil {
			return "", err
		}
	}
	partial, err := w.tx.IsPartial(w.attempt)
	if err != nil {
		return "", err
	}
	if err := w.trustProvenFiles(); err != nil {
		return "", err
	}
	retry := &w.run.Retry
	if partial && retry.PartialSince == 0 {
		retry.PartialSince = w.attempt.Number
	}
	if err := w.settleReplaced(partial); err != nil {
		return "", err
	}
	return w.fallBack()
}

// provingSteps is how many steps show that ranks could start from their files.
const provingSteps = 10

// trustProvenFiles rules out a fallback once ranks have run for long, or have trained, from a partial attempt's files.
// Shards of different steps may load and then diverge, so steps that end in a NaN prove nothing.
func (w *attemptWrite) trustProvenFiles() error {
	retry := &w.run.Retry
	if retry.PartialSince == 0 {
		return nil
	}
	steps, err := w.tx.ReportedSteps(w.attempt.ID)
	if err != nil {
		return err
	}
	diverged := w.attempt.Cause != nil && w.attempt.Cause.Nonfinite()
	if isSteady(w.attempt, w.tx.Now) || steps >= provingSteps && !diverged {
		retry.PartialSince = 0
	}
	return nil
}

// settleReplaced deletes the earlier files that the attempt has made needless.
func (w *attemptWrite) settleReplaced(partial bool) error {
	if w.attempt.Number == 1 {
		return nil
	}
	if partial {
		return w.tx.SpareReplaced(w.attempt)
	}
	if w.attempt.Outcome != spec.Succeeded { // its ranks may have been stopped in the middle of a file
		if err := w.tx.SpareOverwritten(w.attempt); err != nil {
			return err
		}
	}
	return w.tx.DropReplaced(w.attempt)
}

// fallBack gives up a partial attempt's files when the ranks seem unable to start from them. That is
// when they fail early and by themselves, either twice since that attempt or with no restart left.
// It returns the reason for starting again, or nothing if the files stay.
func (w *attemptWrite) fallBack() (reason string, err error) {
	retry := &w.run.Retry
	since := retry.PartialSince
	failedByThemselves := w.attempt.Cause != nil && w.attempt.Fault == nil && w.attempt.Cause.Code != spec.CauseCheckFailed
	if since == 0 || since == w.attempt.Number || !failedByThemselves {
		return "", nil
	}
	if w.attempt.Number == since+1 && retry.Restarts < w.run.Spec.MaxRestarts {
		return "", nil
	}
	retry.PartialSince = 0
	withdrawn, err := w.tx.WithdrawPartial(w.run.ID, since)
	if err != nil || len(withdrawn) == 0 {
		return "", err
	}
	w.run.Warnings = append(w.run.Warnings, spec.Cause{Code: spec.CausePartialFiles, Attempt: w.attempt.Number,
		Evidence: fmt.Sprintf("attempt %d failed with the files of attempt %d, which lack the last ones of a node; later attempts go without them", w.attempt.Number, withdrawn[0]),
		Advice:   "They are still among the run's artifacts. A checkpoint outlasts any node if it is on shared storage."})
	return fmt.Sprintf("starting again without the files of attempt %d", withdrawn[0]), nil
}
