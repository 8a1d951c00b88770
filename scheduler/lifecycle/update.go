package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ringside/spec"
	"ringside/store"
)

// ErrNeedsAdmin is wrapped by the error for an update that only an admin may make.
var ErrNeedsAdmin = errors.New("ask an admin to do that")

// Caller is who asks for an update.
type Caller struct {
	User  string
	Admin bool
}

// Update makes all of an update's changes to a run, or none. A value that is wrong, or over a member's limit, is a [spec.Invalid].
func (m *Manager) Update(ctx context.Context, id int64, update spec.RunUpdate, by Caller) (described spec.Run, err error) {
	err = m.Store.Write(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(id)
		if err != nil {
			return err
		}
		if err := updateRun(tx, run, update, by); err != nil {
			return err
		}
		described, err = tx.Describe(run)
		return err
	})
	return described, err
}

func updateRun(tx *store.Tx, run *store.Run, update spec.RunUpdate, by Caller) error {
	if err := checkState(tx.Reader, run, update); err != nil {
		return err
	}
	before := *run
	changed, err := update.ApplyTo(run.Spec)
	if err != nil {
		return err
	}
	run.SetSpec(changed)
	if !by.Admin {
		if err := checkMembersChange(tx.Reader, run, &before.Spec); err != nil {
			return err
		}
	}
	if update.Held != nil {
		if err := setHeld(run, *update.Held, by); err != nil {
			return err
		}
	}
	if run.Spec.Timeout != before.Spec.Timeout && run.State != spec.Queued {
		if err := moveDeadline(tx, run); err != nil {
			return err
		}
	}
	tx.Detail(describeUpdate(&before, run))
	return tx.UpdateRun(run)
}

// checkState refuses a change that can no longer have an effect. Tags and notes can always change.
func checkState(r store.Reader, run *store.Run, update spec.RunUpdate) error {
	switch {
	case update.Priority == nil && update.Timeout == nil && update.Held == nil:
		return nil
	case run.State.Ended():
		return fmt.Errorf("run %d has ended, so only its tags and notes can change: %w", run.ID, store.ErrConflict)
	case run.State != spec.Stopping:
		return nil
	}
	attempt, err := r.CurrentAttempt(run)
	switch {
	case err != nil:
		return err
	case !mayQueueAgain(run, attempt):
		return fmt.Errorf("run %d is stopping for good, so only its tags and notes can change: %w", run.ID, store.ErrConflict)
	case update.Timeout != nil:
		return fmt.Errorf("run %d is stopping, and no timeout can undo that; change it once the run has queued again: %w", run.ID, store.ErrConflict)
	}
	return nil
}

// mayQueueAgain is for an attempt that has been told to stop.
func mayQueueAgain(run *store.Run, attempt *store.Attempt) bool {
	if run.Retry.Cancelled != "" || attempt.Outcome == spec.Cancelled {
		return false
	}
	return attempt.Outcome == spec.Queued || run.Spec.Requeue || MayRestart(run, attempt)
}

// checkMembersChange is for a run that has its new spec.
func checkMembersChange(r store.Reader, run *store.Run, before *spec.Spec) error {
	limit, err := r.LimitOf(run.UserName)
	if err != nil {
		return err
	}
	if err := limit.CheckChange(before, &run.Spec); err != nil {
		return err
	}
	if run.State == spec.Queued || run.Retry.Loan == nil || !run.Spec.OutlastsTimeoutOf(before) {
		return nil
	}
	return checkLoan(r, run)
}

// checkLoan refuses a timeout with which a run that backfilled would delay the run whose reserved slots it has.
func checkLoan(r store.Reader, run *store.Run) error {
	loan := run.Retry.Loan
	lender, err := r.Run(loan.From)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || lender.State != spec.Queued || lender.Held() {
		return err
	}
	attempt, err := r.CurrentAttempt(run)
	if err != nil {
		return err
	}
	longest := loan.Until.Time().Sub(attempt.PlacedAt.Time()) - time.Duration(*run.Spec.Grace)
	if run.Spec.Timeout != 0 && time.Duration(run.Spec.Timeout) <= longest {
		return nil
	}
	return spec.InvalidField("timeout", "would delay run %d, since this run started early on slots that are reserved for it; use at most %v, or ask an admin to extend it",
		lender.ID, spec.Duration(longest.Truncate(time.Second)))
}

// setHeld holds or releases a run. A member cannot take an admin's hold over, or release it.
func setHeld(run *store.Run, held bool, by Caller) error {
	holder := run.HeldBy
	outranked := holder != nil && holder.Admin && !by.Admin
	switch {
	case outranked && held:
	case outranked:
		return fmt.Errorf("run %d is held by %s, and only an admin may release an admin's hold; %w", run.ID, holder.User, ErrNeedsAdmin)
	case held:
		run.HeldBy = &store.Holder{User: by.User, Admin: by.Admin}
		run.Retry.HoldUntil = 0 // it gives up the slots that it kept for a restart
	default:
		run.HeldBy = nil
	}
	return nil
}

// moveDeadline gives the current attempt the run's new timeout. If that has passed, the timers stop the attempt as at any time limit.
func moveDeadline(tx *store.Tx, run *store.Run) error {
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	wasSignalled := hasHadSignal(&run.Spec, attempt)
	attempt.Deadline = deadlineOf(&run.Spec, attempt.PlacedAt)
	if wasSignalled {
		if err := moveSignal(tx, run, attempt); err != nil {
			return err
		}
	}
	return tx.SaveDeadline(attempt)
}

// describeUpdate words what changed, for the audit record.
func describeUpdate(before, after *store.Run) string {
	var changes []string
	if before.Priority != after.Priority {
		changes = append(changes, fmt.Sprintf("priority from %d to %d", before.Priority, after.Priority))
	}
	if before.Spec.Timeout != after.Spec.Timeout {
		changes = append(changes, fmt.Sprintf("timeout from %s to %s", describeTimeout(before.Spec.Timeout), describeTimeout(after.Spec.Timeout)))
	}
	switch {
	case after.Held() && (!before.Held() || *before.HeldBy != *after.HeldBy):
		changes = append(changes, "held")
	case before.Held() && !after.Held():
		changes = append(changes, "released")
	}
	if !slices.Equal(before.Spec.Tags, after.Spec.Tags) {
		changes = append(changes, fmt.Sprintf("tags from %q to %q", before.Spec.Tags, after.Spec.Tags))
	}
	if before.Spec.Notes != after.Spec.Notes {
		changes = append(changes, "notes")
	}
	return strings.Join(changes, ", ")
}

func describeTimeout(timeout spec.Duration) string {
	if timeout == 0 {
		return "none"
	}
	return timeout.String()
}
