package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// HoldShell notes that a shell's client is there, which starts its client_timeout afresh.
func (m *Manager) HoldShell(ctx context.Context, id int64) error {
	return m.Store.Write(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(id)
		switch {
		case err != nil:
			return err
		case run.Spec.Shell == nil:
			return fmt.Errorf("run %d is not a shell: %w", id, store.ErrConflict)
		case run.State.Ended():
			return fmt.Errorf("run %d has ended: %w", id, store.ErrConflict)
		}
		return tx.SetClientSeen(run)
	})
}

// abandonedAt is when a shell will have been without its client for too long. No client could reach a server that was away.
func abandonedAt(run *store.Run, listeningSince time.Time) time.Time {
	seen := max(run.CreatedAt, run.Retry.ClientSeen, store.TimeOf(listeningSince))
	return seen.Time().Add(time.Duration(run.Spec.Shell.ClientTimeout))
}

// cancelIfAbandoned reads the run afresh, because the timers are not told of [Manager.HoldShell].
func (m *Manager) cancelIfAbandoned(ctx context.Context, t *Timers, now, listeningSince time.Time) error {
	if t.Run.Spec.Shell == nil || t.Run.State == spec.Stopping || t.clientDue.After(now) {
		return nil
	}
	t.clientDue = abandonedAt(t.Run, listeningSince)
	if t.clientDue.After(now) {
		return nil
	}
	return m.lead(ctx, func(tx *store.Tx) error {
		run, err := tx.Run(t.Run.ID)
		if err != nil {
			return err
		}
		t.clientDue = abandonedAt(run, listeningSince)
		if t.clientDue.After(now) {
			return nil
		}
		return CancelRun(tx, run, fmt.Sprintf("the shell had no client for %v", run.Spec.Shell.ClientTimeout))
	})
}

// endIfShellLeft makes a success of a shell that ended by itself. Its code is only that of the last command that its user typed.
func (w *attemptWrite) endIfShellLeft(status wire.AllocationStatus) error {
	i := slices.IndexFunc(status.Processes, func(p wire.ProcessStatus) bool { return p.ID == 0 && p.Exit != nil })
	if w.run.Spec.Shell == nil || i < 0 {
		return nil
	}
	exit := status.Processes[i].Exit
	byItself := !exit.Stopped && exit.Cause == nil && status.Cause == nil
	if !byItself {
		return nil
	}
	return w.stop(spec.Succeeded, "the shell "+verdict.DescribeExit(exit))
}
