package lifecycle

import (
	"context"
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

const adviceServerError = "The server's log has the error. The run's logs and artifacts are kept."

// attemptWrite changes one attempt and its run, within one write.
type attemptWrite struct {
	tx      *store.Tx
	run     *store.Run
	attempt *store.Attempt
	// foundAt is the time of any fault that is recorded. Among an attempt's failures, the earliest is its cause.
	foundAt store.Time
	// failure is set by a verdict.
	failure failurePoint
}

func loadAttempt(tx *store.Tx, attemptID string) (*attemptWrite, error) {
	attempt, err := tx.Attempt(attemptID)
	if err != nil {
		return nil, err
	}
	run, err := tx.Run(attempt.RunID)
	if err != nil {
		return nil, err
	}
	return &attemptWrite{tx: tx, run: run, attempt: attempt, foundAt: tx.Now}, nil
}

// FailAttempt stops an attempt for a cause, unless it is stopping already.
func (m *Manager) FailAttempt(ctx context.Context, attemptID string, cause spec.Cause) error {
	return m.Store.Write(ctx, func(tx *store.Tx) error { return fail(tx, attemptID, cause) })
}

func fail(tx *store.Tx, attemptID string, cause spec.Cause) error {
	w, err := loadAttempt(tx, attemptID)
	if err != nil {
		return err
	}
	return w.failUnlessStopping(cause)
}

// Preempt stops an attempt to make room for a run. Its own run queues again.
func Preempt(tx *store.Tx, attemptID string, forRun int64) error {
	w, err := loadAttempt(tx, attemptID)
	if err != nil {
		return err
	}
	return w.stop(spec.Queued, fmt.Sprintf("preempted by run %d", forRun))
}

func (w *attemptWrite) ended() bool { return w.attempt.EndedAt != nil }

func (w *attemptWrite) stopping() bool { return w.attempt.Outcome != "" }

// stop tells every node to end its allocation. The first outcome that is asked for stands.
func (w *attemptWrite) stop(outcome spec.State, reason string) error {
	if w.ended() || w.stopping() {
		return nil
	}
	w.attempt.Outcome = outcome
	w.attempt.Reason = reason
	w.attempt.StoppedAt = &w.tx.Now
	if err := w.tx.SaveAttempt(w.attempt); err != nil {
		return err
	}
	w.run.State = spec.Stopping
	w.run.Reason = reason
	return w.tx.SaveRun(w.run)
}

// failUnlessStopping leaves a stopping attempt alone, unless a timer stopped it and the cause is not another timer.
func (w *attemptWrite) failUnlessStopping(cause spec.Cause) error {
	if w.stopping() && (isTimer(&cause) || !isTimer(w.attempt.Fault)) {
		return nil
	}
	return w.fail(cause)
}

// fail stops the attempt for a fault that is not a process's own. The first fault stands.
func (w *attemptWrite) fail(cause spec.Cause) error {
	if w.ended() {
		return nil
	}
	verdict.Attribute(&cause, &w.run.Spec)
	if w.attempt.FoundAt != nil {
		firstAfterTimer := isTimer(w.attempt.Fault) && w.attempt.Cause == nil
		if !firstAfterTimer {
			return nil
		}
		// The timer may yet prove wrong, and then this is why the attempt failed.
		w.attempt.Cause = &cause
		return w.tx.SaveAttempt(w.attempt)
	}
	w.attempt.Fault = &cause
	w.attempt.FoundAt = new(w.foundAt)
	if w.stopping() {
		return w.tx.SaveAttempt(w.attempt)
	}
	return w.stop(spec.Failed, verdict.Summarise(&cause))
}

// advance takes the step, if any, that the attempt's allocations and processes now allow.
func (w *attemptWrite) advance() error {
	if w.ended() || w.attempt.DoneAt != nil {
		return nil
	}
	active, err := w.tx.HasAllocation(w.attempt.ID, store.AllocationActive)
	if err != nil {
		return err
	}
	switch {
	case !active:
		return w.finish()
	case w.run.State != spec.Starting:
		return nil
	case w.attempt.Held:
		return w.releaseIfReady()
	}
	return w.runIfStarted()
}

// releaseIfReady lets the processes of a held attempt start, once every node is ready.
func (w *attemptWrite) releaseIfReady() error {
	unready, err := w.tx.HasUnreadyAllocation(w.attempt.ID)
	if err != nil || unready {
		return err
	}
	w.attempt.Held = false
	return w.tx.SaveAttempt(w.attempt)
}

// runIfStarted marks the run as running, once every rank has started.
func (w *attemptWrite) runIfStarted() error {
	pending, err := w.tx.HasRank(w.attempt.ID, spec.RankPending)
	if err != nil || pending {
		return err
	}
	if err := w.tx.SetRunning(w.attempt); err != nil {
		return err
	}
	w.run.State = spec.Running
	w.run.Reason = "running " + describeSize(w.run)
	return w.tx.SaveRun(w.run)
}

// nodesOf names the nodes of some allocations.
func nodesOf(allocations []store.Allocation) (names []string) {
	for _, allocation := range allocations {
		names = append(names, allocation.Node)
	}
	return names
}

// hasFault reports whether an attempt's fault has a code.
func hasFault(attempt *store.Attempt, code string) bool {
	return attempt.Fault != nil && attempt.Fault.Code == code
}

// describeSize words a placed run's shape, as in "4 cpu ranks on 2 nodes".
func describeSize(run *store.Run) string {
	return fmt.Sprintf("%s on %s", spec.Count(run.Spec.Ranks(), string(run.Device)+" rank"), spec.Count(run.Spec.Nodes, "node"))
}
