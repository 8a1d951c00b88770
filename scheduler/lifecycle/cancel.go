package lifecycle

import (
	"context"

	"ringside/spec"
	"ringside/store"
)

// Cancel ends a run for the given reason. One that is already stopping ends as it
// would have, but has no other attempt. With force, its ranks get no grace.
func (m *Manager) Cancel(ctx context.Context, id int64, reason string, force bool) (described spec.Run, err error) {
	err = m.Store.Write(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(id)
		if err != nil {
			return err
		}
		if err := CancelOrKill(tx, run, reason, force); err != nil {
			return err
		}
		described, err = tx.Describe(run)
		return err
	})
	return described, err
}

// CancelOrKill is [Manager.Cancel] within a write.
func CancelOrKill(tx *store.Tx, run *store.Run, reason string, force bool) error {
	if err := CancelRun(tx, run, reason); err != nil || !force {
		return err
	}
	return kill(tx, run)
}

// CancelRun is [CancelOrKill] without force.
func CancelRun(tx *store.Tx, run *store.Run, reason string) error {
	switch {
	case run.State.Ended():
		return nil
	case run.State == spec.Queued:
		run.State = spec.Cancelled
		run.Reason = reason
		run.EndedAt = &tx.Now
		return saveAndAnnounce(tx, run)
	case run.State == spec.Stopping:
		run.Retry.Cancelled = reason
		return tx.SaveRun(run)
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	w := attemptWrite{tx: tx, run: run, attempt: attempt}
	return w.stop(spec.Cancelled, reason)
}

// kill also reaches the ranks that an ended attempt left on a lost node.
func kill(tx *store.Tx, run *store.Run) error {
	if run.Attempt == 0 || run.Imported {
		return nil
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	attempt.Forced = true
	if err := tx.SaveAttempt(attempt); err != nil {
		return err
	}
	return tx.WakeLostAllocations(run.ID)
}
