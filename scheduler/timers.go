package scheduler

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

// isTimer reports whether a finding is one of [Scheduler.runTimers].
func isTimer(finding *spec.Cause) bool {
	return finding != nil && (finding.Code == spec.CauseTimeLimit || finding.Code == spec.CauseStalled)
}

// runTimers stops the attempts that are past their deadline or have stalled. It
// returns how long until the next may be, or until a restart's back-off is over.
func (s *Scheduler) runTimers(ctx context.Context, now time.Time) (time.Duration, error) {
	wait := idleFor
	for _, t := range s.view.runs {
		if err := s.runTimer(ctx, t, now); err != nil {
			return wait, err
		}
		for _, at := range t.timers() {
			if at.After(now) {
				wait = min(wait, at.Sub(now))
			}
		}
	}
	return wait, nil
}

// timers lists the times at which the run has to be looked at.
func (t *tracked) timers() []time.Time {
	switch {
	case t.attempt == nil:
		return []time.Time{t.Retry.NotBefore.Time()}
	case t.attempt.Deadline != nil:
		return []time.Time{t.attempt.Deadline.Time(), t.stallDue}
	}
	return []time.Time{t.stallDue}
}

func (s *Scheduler) runTimer(ctx context.Context, t *tracked, now time.Time) error {
	if t.attempt == nil || t.attempt.Outcome != "" {
		return nil
	}
	late := t.attempt.Deadline != nil && !t.attempt.Deadline.Time().After(now)
	mayHaveStalled := t.Spec.StallTimeout > 0 && t.attempt.RunningAt != nil && !t.stallDue.After(now)
	if !late && !mayHaveStalled {
		return nil
	}
	cause, err := store.Get(ctx, s.store, func(r store.Reader) (*spec.Cause, error) {
		// Once the ranks have ended, the attempt only stores their output and their files.
		if going, err := r.HasRank(t.attempt.ID, spec.RankPending, spec.RankRunning); !going || err != nil {
			return nil, err
		}
		if !late {
			return s.checkStall(r, t, now)
		}
		return &spec.Cause{
			Code:     spec.CauseTimeLimit,
			Evidence: fmt.Sprintf("the run was still going after its timeout of %v", t.Spec.Timeout),
			Advice:   "Raise timeout, or read the logs to see where the time went.",
		}, nil
	})
	if cause == nil || err != nil {
		return err
	}
	return s.lead(ctx, func(tx *store.Tx) error { return Fail(tx, t.attempt.ID, *cause) })
}

func (s *Scheduler) checkStall(r store.Reader, t *tracked, now time.Time) (*spec.Cause, error) {
	last, err := s.lastHeard(r, t, now)
	if err != nil {
		return nil, err
	}
	t.stallDue = last.Time().Add(time.Duration(t.Spec.StallTimeout))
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
	if talking, err := r.HasTalkingAllocation(t.attempt.ID, wire.RevisionKeep); talking || err != nil {
		return nil, err
	}
	return &spec.Cause{
		Code: spec.CauseStalled, Evidence: fmt.Sprintf("no rank printed or reported anything for %v", t.Spec.StallTimeout),
		Advice: "Read the artifacts under stall/, if py-spy or PyTorch's flight recorder left any. If the silence is normal, raise stall_timeout.",
	}, nil
}

// lastHeard is where the silence starts during which every rank could have been heard.
func (s *Scheduler) lastHeard(r store.Reader, t *tracked, now time.Time) (store.Time, error) {
	heard, err := r.LastHeard(t.attempt.ID, t.Spec.Processes())
	if err != nil {
		return 0, err
	}
	nodes, err := r.AttemptNodes(t.attempt.ID)
	if err != nil {
		return 0, err
	}
	last := max(s.since, *t.attempt.RunningAt, heard)
	for _, node := range nodes {
		if !node.Connected {
			return store.TimeOf(now), nil
		}
		last = max(last, node.ConnectedAt)
	}
	return last, nil
}
