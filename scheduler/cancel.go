package scheduler

import (
	"context"

	"ringside/spec"
	"ringside/store"
)

// Cancel ends a run for the given reason. One that is already stopping ends as it
// would have, but has no other attempt. With force, its ranks get no grace.
func (s *Scheduler) Cancel(ctx context.Context, id int64, reason string, force bool) (described spec.Run, err error) {
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(id)
		if err != nil {
			return err
		}
		if err := cancel(tx, run, reason); err != nil {
			return err
		}
		if force {
			if err := kill(tx, run); err != nil {
				return err
			}
		}
		described, err = tx.Describe(run)
		return err
	})
	return described, err
}

func cancel(tx *store.Tx, run *store.Run, reason string) error {
	switch {
	case run.State.Ended():
		return nil
	case run.State == spec.Queued:
		run.State, run.Reason, run.EndedAt = spec.Cancelled, reason, &tx.Now
		return saveRun(tx, run)
	case run.State == spec.Stopping:
		run.Retry.Cancelled = reason
		return tx.SaveRun(run)
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	return (&life{tx, run, attempt}).stop(spec.Cancelled, reason)
}

// kill also reaches the ranks that an attempt which has ended left on a lost node.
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
