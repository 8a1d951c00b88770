package lifecycle

import (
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

// isPlainSuccess reports whether a small attempt ended by itself, with no check to make, no summary to judge, no blame to weigh and no output left to read.
func (w *attemptWrite) isPlainSuccess() (bool, error) {
	if w.run.Spec.Slurm != nil { // Its tasks are not counted among its processes.
		return false, nil
	}
	hasChecks := len(w.run.Spec.Expect) > 0 || verdict.FailedCheck(w.run.Checks) != nil
	if w.stopping() || hasChecks || mayHaveLeftOnSignal(w.run, w.attempt) || w.run.Spec.Processes() > maxPlainProcesses {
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
	blames, err := w.blamesToWeigh()
	if err != nil || len(blames) > 0 {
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
		requeueReason = w.nextAttempt()
	}
	if requeueReason != "" {
		w.beginHold()
	}
	attempt.EndedAt = &w.tx.Now
	if err := w.tx.SaveAttempt(attempt); err != nil {
		return err
	}
	conclude(w.run, attempt, requeueReason, w.tx.Now)
	settleHang(w.run, attempt)
	if err := w.settleGoodput(); err != nil {
		return err
	}
	if err := w.announceEnd(); err != nil {
		return err
	}
	return saveAndAnnounce(w.tx, w.run)
}

// saveAndAnnounce saves a run, and if it has ended tells the webhook and whatever waits for it.
func saveAndAnnounce(tx *store.Tx, run *store.Run) error {
	wereGated := 0
	if run.Gated && run.State.Ended() {
		wereGated = 1
		run.Gated = false
	}
	if err := tx.SaveRun(run); err != nil {
		return err
	}
	if !run.State.Ended() {
		return nil
	}
	if err := announceRunEnd(tx, run); err != nil {
		return err
	}
	return passOnEnd(tx, []*store.Run{run}, wereGated)
}

func announceRunEnd(tx *store.Tx, run *store.Run) error {
	if run.Retry.TestsSuspects && run.State != spec.Failed { // Nobody asked for it, and it found nothing.
		return nil
	}
	return announceOfRun(tx, run, eventOf(spec.EventRunEnded, run, string(run.State)+": "+run.Reason))
}
