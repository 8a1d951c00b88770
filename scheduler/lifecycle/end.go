package lifecycle

import (
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// maxPlainProcesses bounds what a write reads to learn that an attempt left nothing to judge.
const maxPlainProcesses = 32

// finish is for an attempt on which no node works any more. A plain success ends at once, which
// saves a short run a second commit. Any other attempt awaits its verdict from [Manager.Run].
func (w *attemptWrite) finish() error {
	plain, err := w.isPlainSuccess()
	if err != nil {
		return err
	}
	if !plain {
		return w.tx.SetDone(w.attempt)
	}
	allocations, err := w.tx.Allocations(w.attempt.ID)
	if err != nil {
		return err
	}
	noteHeldFiles(w.run, allocations...)
	w.attempt.Outcome = spec.Succeeded
	w.attempt.Reason = describeSuccess(w.run)
	return w.end()
}

// isPlainSuccess reports whether a small attempt ended by itself, with no check to make, no summary to judge and no output left to read.
func (w *attemptWrite) isPlainSuccess() (bool, error) {
	hasChecks := len(w.run.Spec.Expect) > 0 || verdict.FailedCheck(w.run.Checks) != nil
	if w.stopping() || hasChecks || w.run.Spec.Processes() > maxPlainProcesses {
		return false, nil
	}
	pending, err := hasPendingFacts(w.tx.Reader, w.attempt.ID)
	if err != nil || pending {
		return false, err
	}
	summarised, err := w.tx.HasSummaries(w.attempt.ID)
	if err != nil || summarised {
		return false, err
	}
	offsets, err := w.tx.StreamOffsets(w.attempt.ID)
	if err != nil {
		return false, err
	}
	return nothingLeftToRead(offsets, w.run.Spec.Processes()), nil
}

func describeSuccess(run *store.Run) string {
	if run.Kind == spec.KindDiagnose {
		return "found no fault in " + describeSize(run)
	}
	return describeSize(run) + " finished"
}

// endUnjudged closes an attempt that has been told to stop. If it failed, the server's own trouble is given as the cause.
func (w *attemptWrite) endUnjudged(cause spec.Cause) error {
	w.attempt.Cause = nil
	if w.attempt.Outcome == spec.Failed {
		w.attempt.Cause = &cause
		w.attempt.Reason = verdict.Summarise(&cause)
	}
	return w.end()
}

// end closes an attempt whose outcome is set, and ends its run or queues it again.
func (w *attemptWrite) end() error {
	attempt := w.attempt
	if attempt.Cause != nil {
		attempt.Cause.Attempt = attempt.Number
	}
	requeueReason, err := w.settleFiles()
	if err != nil {
		return err
	}
	if requeueReason == "" {
		requeueReason = nextAttempt(w.run, attempt, w.tx.Now)
	}
	attempt.EndedAt = &w.tx.Now
	if err := w.tx.SaveAttempt(attempt); err != nil {
		return err
	}
	conclude(w.run, attempt, requeueReason, w.tx.Now)
	settleHang(w.run, attempt)
	if attempt.Cause != nil && attempt.Cause.Nonfinite() {
		if err := announce(w.tx, spec.EventRunNonfinite, w.run, "went non-finite: "+attempt.Reason); err != nil {
			return err
		}
	}
	return saveAndAnnounce(w.tx, w.run)
}

// saveAndAnnounce saves a run, and tells the webhook if it has ended.
func saveAndAnnounce(tx *store.Tx, run *store.Run) error {
	if err := tx.SaveRun(run); err != nil {
		return err
	}
	if !run.State.Ended() {
		return nil
	}
	return announce(tx, spec.EventRunEnded, run, string(run.State)+": "+run.Reason)
}

func announce(tx *store.Tx, kind string, run *store.Run, what string) error {
	text := fmt.Sprintf("run %d (%s) %s", run.ID, run.Name, what)
	return tx.Announce(spec.Event{Type: kind, Text: text, Run: new(run.Summary())})
}
