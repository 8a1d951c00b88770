package lifecycle

import (
	"context"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// signalTime is when an attempt's ranks are to get the spec's signal, or 0 if they get none before a deadline.
func signalTime(s *spec.Spec, attempt *store.Attempt) store.Time {
	if s.Signal == nil || attempt.Deadline == nil {
		return 0
	}
	return attempt.Deadline.Add(-time.Duration(*s.Signal.Before))
}

// hasHadSignal reports whether the ranks have had the signal for the attempt's deadline. One from before an extension does not count.
func hasHadSignal(s *spec.Spec, attempt *store.Attempt) bool {
	due := signalTime(s, attempt)
	return due != 0 && attempt.SignalledAt != nil && *attempt.SignalledAt >= due
}

// signalDue is zero if the ranks have had the signal, or get none before the deadline.
func (t *Timers) signalDue() time.Time {
	due := signalTime(&t.Run.Spec, t.Attempt)
	if due == 0 || hasHadSignal(&t.Run.Spec, t.Attempt) {
		return time.Time{}
	}
	return due.Time()
}

// signalIfDue tells the attempt's nodes to send the spec's signal, once its time has come.
func (m *Manager) signalIfDue(ctx context.Context, t *Timers, now time.Time) error {
	due := t.signalDue()
	if due.IsZero() || due.After(now) || t.signalledFor.Equal(due) {
		return nil
	}
	s := &t.Run.Spec
	moved := false
	err := m.lead(ctx, func(tx *store.Tx) error {
		attempt, err := tx.Attempt(t.Attempt.ID)
		if err != nil {
			return err
		}
		moved = signalTime(s, attempt) != store.TimeOf(due)
		if moved || hasHadSignal(s, attempt) || attempt.Outcome != "" || attempt.DoneAt != nil {
			return nil
		}
		attempt.SignalledAt = new(max(tx.Now, store.TimeOf(due)))
		return tx.SaveAttempt(attempt)
	})
	if err != nil || moved {
		return err
	}
	t.signalledFor = due
	return nil
}

// moveSignal is for an attempt whose deadline has moved after its signal. The ranks get another, unless that would be due already.
func moveSignal(tx *store.Tx, run *store.Run, attempt *store.Attempt) error {
	due := signalTime(&run.Spec, attempt)
	if due != 0 && due <= tx.Now {
		attempt.SignalledAt = new(max(*attempt.SignalledAt, due))
	}
	if hasHadSignal(&run.Spec, attempt) {
		return nil
	}
	allocations, err := tx.Allocations(attempt.ID)
	if err != nil {
		return err
	}
	stored, err := tx.NodesNamed(nodesOf(allocations))
	if err != nil {
		return err
	}
	nodes := make([]*store.Node, len(stored))
	for i := range stored {
		nodes[i] = &stored[i]
	}
	warnOfOldWorker(run, nodes, wire.RevisionResources,
		"its worker is too old to send the spec's signal a second time, so at the new time limit the ranks there get only SIGTERM", adviceLostSignal)
	return nil
}

// getsSignal reports whether an attempt's ranks are to have the spec's signal, and time to save if they are being stopped.
// A cancel gives them none, and neither does a fault after which they could save nothing sound.
func getsSignal(s *spec.Spec, attempt *store.Attempt) bool {
	switch {
	case s.Signal == nil, attempt.Outcome == spec.Cancelled, attempt.EndedAt != nil, requeuedItself(attempt):
		return false
	case attempt.Outcome == spec.Queued:
		return true
	case attempt.Fault != nil:
		return attempt.Fault.Code == spec.CauseTimeLimit || attempt.Fault.Code == spec.CauseStraggler
	}
	return hasHadSignal(s, attempt)
}
