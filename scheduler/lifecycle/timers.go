package lifecycle

import (
	"context"
	"fmt"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// A server that wakes from a pause has yet to read what the ranks wrote meanwhile. So a stall counts
// only if it still stands after stallSettle, and the server has not been away for stallPause in between.
const (
	stallSettle = 500 * time.Millisecond
	stallPause  = 5 * time.Second
)

// isTimer reports whether a fault is one that [Manager.CheckTimers] finds, or is due to hang_timeout.
func isTimer(fault *spec.Cause) bool {
	return fault != nil && fault.Code == spec.CauseTimeLimit || isStandstill(fault)
}

// isStandstill reports whether a fault is due to stall_timeout or hang_timeout.
func isStandstill(fault *spec.Cause) bool {
	return fault != nil && (fault.Code == spec.CauseStalled || fault.Hangs())
}

// Timers is the time limit, the signal before it, and the stall timeout of one run. Its caller keeps Run and Attempt current.
type Timers struct {
	Run     *store.Run
	Attempt *store.Attempt // nil while the run is queued

	stallDue     time.Time // before which it cannot have stalled
	clientDue    time.Time // before which a shell cannot have been without its client for too long
	stallSeen    time.Time // when it was first found silent for too long
	signalledFor time.Time // when the last signal that has been dealt with was due
}

// Due lists the times at which the run has to be looked at. For a queued run, that is the end of its back-off and of its hold.
func (t *Timers) Due() []time.Time {
	switch {
	case t.Attempt == nil:
		return []time.Time{t.Run.Retry.NotBefore.Time(), t.Run.Retry.HoldUntil.Time(), t.clientDue}
	case t.Attempt.Deadline != nil:
		return []time.Time{t.Attempt.Deadline.Time(), t.signalDue(), t.stallDue, t.clientDue}
	}
	return []time.Time{t.stallDue, t.clientDue}
}

// CheckTimers signals an attempt that is near its deadline, and stops one that is past it or has stalled. It cancels a shell whose client has gone.
// Silence counts only from listeningSince, when this server became able to hear from ranks.
func (m *Manager) CheckTimers(ctx context.Context, t *Timers, now, listeningSince time.Time) error {
	if err := m.cancelIfAbandoned(ctx, t, now, listeningSince); err != nil {
		return err
	}
	if t.Attempt == nil || t.Attempt.Outcome != "" {
		return nil
	}
	if err := m.signalIfDue(ctx, t, now); err != nil {
		return err
	}
	late := t.Attempt.Deadline != nil && !t.Attempt.Deadline.Time().After(now)
	mayHaveStalled := t.Run.Spec.StallTimeout > 0 && t.Attempt.RunningAt != nil && !t.stallDue.After(now)
	if !late && !mayHaveStalled {
		return nil
	}
	cause, err := store.Get(ctx, m.Store, func(r store.Reader) (*spec.Cause, error) {
		// Once the ranks have ended, the attempt only stores their output and their files.
		running, err := r.HasRank(t.Attempt.ID, spec.RankPending, spec.RankRunning)
		if err != nil || !running {
			return nil, err
		}
		if !late {
			return t.checkStall(r, now, listeningSince)
		}
		return &spec.Cause{
			Code:     spec.CauseTimeLimit,
			Evidence: fmt.Sprintf("the run was still going after its timeout of %v", t.Run.Spec.Timeout),
			Advice:   "Raise timeout, or read the logs to see where the time went.",
		}, nil
	})
	if err != nil || cause == nil {
		return err
	}
	return m.lead(ctx, func(tx *store.Tx) error {
		w, err := loadAttempt(tx, t.Attempt.ID)
		if err != nil {
			return err
		}
		if late && w.run.Spec.Timeout != t.Run.Spec.Timeout { // an update came first, and has woken the scheduler
			return nil
		}
		return w.failUnlessStopping(*cause)
	})
}

func (t *Timers) checkStall(r store.Reader, now, listeningSince time.Time) (*spec.Cause, error) {
	start, err := t.silenceStart(r, now, listeningSince)
	if err != nil {
		return nil, err
	}
	t.stallDue = start.Add(time.Duration(t.Run.Spec.StallTimeout))
	if t.stallDue.After(now) {
		t.stallSeen = time.Time{}
		return nil, nil
	}
	t.stallDue = now.Add(stallSettle)
	if now.Sub(t.stallSeen) > stallPause {
		t.stallSeen = now
		return nil, nil
	}
	// The workers have the last word, since output may be held up on its way here.
	talking, err := r.HasTalkingAllocation(t.Attempt.ID, wire.RevisionKeep)
	if err != nil || talking {
		return nil, err
	}
	return &spec.Cause{
		Code:     spec.CauseStalled,
		Evidence: fmt.Sprintf("no rank printed or reported anything for %v", t.Run.Spec.StallTimeout),
		Advice:   "Read the artifacts under stall/, if py-spy or PyTorch's flight recorder left any. If the silence is normal, raise stall_timeout.",
	}, nil
}

// silenceStart is the time since which every rank could have been heard, and none was.
func (t *Timers) silenceStart(r store.Reader, now, listeningSince time.Time) (time.Time, error) {
	connectedAt, allConnected, err := r.ConnectedSince(t.Attempt.ID)
	if err != nil || !allConnected {
		return now, err
	}
	heard, err := r.LastHeard(t.Attempt.ID, t.Run.Spec.Processes())
	if err != nil {
		return now, err
	}
	return max(store.TimeOf(listeningSince), *t.Attempt.RunningAt, connectedAt, heard).Time(), nil
}
