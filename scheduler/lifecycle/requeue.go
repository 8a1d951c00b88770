package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// mayHaveLeftOnSignal reports whether even a success has to be judged, since the ranks may only have saved.
func mayHaveLeftOnSignal(run *store.Run, attempt *store.Attempt) bool {
	return run.Spec.Requeue && attempt.SignalledAt != nil
}

// outOfTime words how the attempt of a run with requeue used up its time, and is empty if it did not.
// cause is why it failed, or nil if its ranks all exited with 0.
func (j *judgement) outOfTime(cause *spec.Cause) string {
	s := &j.run.Spec
	switch {
	case !s.Requeue:
		return ""
	case hasFault(j.attempt, spec.CauseTimeLimit) && j.attempt.RunningAt != nil:
		return fmt.Sprintf("reached its timeout of %v", s.Timeout)
	case j.attempt.Fault == nil && j.leftOnSignal(cause):
		return fmt.Sprintf("ended after SIG%s, ahead of its timeout of %v", s.Signal.Name, s.Timeout)
	}
	return ""
}

// leftOnSignal reports whether the ranks ended after they had handled the signal, and for no other known reason.
func (j *judgement) leftOnSignal(cause *spec.Cause) bool {
	if j.run.Spec.Signal == nil || isKnownFault(cause) {
		return false
	}
	if cause == nil && j.endedAtItsLastStep() {
		return false
	}
	return slices.ContainsFunc(j.ranks, func(p store.Process) bool { return p.Exit != nil && p.Exit.Signalled })
}

// endedAtItsLastStep reports whether two attempts in a row trained on after the signal, and ended at the same step.
// One attempt cannot show that a script has finished, since one that stops at its next checkpoint trains on too.
func (j *judgement) endedAtItsLastStep() bool {
	return j.trainedOnTo > 0 && j.trainedOnTo == j.run.Retry.TrainedOnTo
}

// isKnownFault reports whether a cause is more than ranks that left. An error of the network is what their peers see of that.
func isKnownFault(cause *spec.Cause) bool {
	if cause == nil || cause.Code == spec.CauseExit {
		return false
	}
	return cause.Origin() == spec.OriginNode || cause.Origin() == spec.OriginProgram
}

// requeueIfOutOfTime gives its verdict to an attempt that used up its time under requeue, and reports whether it did.
func (j *judgement) requeueIfOutOfTime(cause *spec.Cause) bool {
	how := j.outOfTime(cause)
	if how == "" {
		return false
	}
	attempt := j.attempt
	if j.run.Retry.Requeues >= spec.MaxRequeues {
		attempt.Outcome = spec.Failed
		attempt.Cause = &spec.Cause{
			Code:     spec.CauseTimeLimit,
			Evidence: fmt.Sprintf("the run %s, and has been requeued %d times, which is the limit", how, spec.MaxRequeues),
			Advice:   "Check that the script resumes from its checkpoint. If it does, submit it again from there with a longer timeout.",
		}
		attempt.Reason = verdict.Summarise(attempt.Cause)
		return true
	}
	if cause != nil { // Only a clean exit may be the script's end.
		j.trainedOnTo = 0
	}
	j.requeued = true
	attempt.Outcome = spec.Queued
	attempt.Cause = nil
	attempt.Reason = fmt.Sprintf("%s; requeue %d of at most %d", how, j.run.Retry.Requeues+1, spec.MaxRequeues)
	return true
}

// countRequeue also puts the run behind those that are waiting now.
func (w *attemptWrite) countRequeue(trainedOnTo int64) {
	w.run.Retry.TrainedOnTo = trainedOnTo
	w.run.Retry.Requeues++
	w.run.Retry.RequeuedAt = w.tx.Now
}

// reasonRequeued is why scontrol stops an attempt.
const reasonRequeued = "the job ran scontrol requeue"

func requeuedItself(attempt *store.Attempt) bool {
	return attempt.Outcome == spec.Queued && attempt.Reason == reasonRequeued
}

// RequeueJob stops a batch job's attempt and queues its run again, which spends no restart. It may be repeated.
// It also works in the grace after the time limit, since a script may ask on SIGTERM.
func (m *Manager) RequeueJob(ctx context.Context, attemptID string) error {
	return m.Store.Write(ctx, func(tx *store.Tx) error {
		w, err := loadAttempt(tx, attemptID)
		if err != nil || w.attempt.Outcome == spec.Queued {
			return err
		}
		outOfTime := w.attempt.Outcome == spec.Failed && hasFault(w.attempt, spec.CauseTimeLimit)
		switch job := w.run.Spec.Slurm; {
		case job == nil || job.NoRequeue:
			return fmt.Errorf("run %d was submitted with --no-requeue, or not by sbatch: %w", w.run.ID, store.ErrConflict)
		case w.ended() || w.attempt.DoneAt != nil || w.stopping() && !outOfTime:
			return store.ErrAttemptEnded
		case w.run.Retry.Requeues >= spec.MaxRequeues:
			return fmt.Errorf("run %d has been requeued %d times, which is the limit: %w", w.run.ID, spec.MaxRequeues, store.ErrConflict)
		}
		w.attempt.Outcome = ""
		w.attempt.Fault = nil
		w.attempt.FoundAt = nil
		w.countRequeue(0)
		return w.stop(spec.Queued, reasonRequeued)
	})
}
