package scheduler

import (
	"context"
	"fmt"
	"time"

	"ringside/spec"
	"ringside/store"
)

// runTimers stops the attempts that are past their deadline or have stalled. It
// returns how long until the next may be, or until a restart's back-off is over.
func (s *Scheduler) runTimers(ctx context.Context, now time.Time) (time.Duration, error) {
	wait := idleFor
	due := func(at time.Time) bool {
		if at.After(now) {
			wait = min(wait, at.Sub(now))
		}
		return !at.After(now)
	}
	for _, t := range s.view.runs {
		var cause *spec.Cause
		var err error
		switch {
		case t.attempt == nil:
			due(t.Retry.NotBefore.Time())
		case t.attempt.Outcome != "":
		case t.attempt.Deadline != nil && due(t.attempt.Deadline.Time()):
			cause = &spec.Cause{
				Code:     spec.CauseTimeLimit,
				Evidence: fmt.Sprintf("the run was still going after its timeout of %v", t.Spec.Timeout),
				Advice:   "Raise timeout, or read the logs to see where the time went.",
			}
		case t.Spec.StallTimeout > 0 && t.attempt.RunningAt != nil && due(t.stallDue):
			cause, err = store.Get(ctx, s.store, func(r store.Reader) (*spec.Cause, error) { return s.checkStall(r, t, now) })
			due(t.stallDue)
		}
		if cause != nil && err == nil {
			err = s.lead(ctx, func(tx *store.Tx) error { return Fail(tx, t.attempt.ID, *cause) })
		}
		if err != nil {
			return wait, err
		}
	}
	return wait, nil
}

// checkStall counts only the silence during which every rank could have been heard.
func (s *Scheduler) checkStall(r store.Reader, t *tracked, now time.Time) (*spec.Cause, error) {
	ranks, err := r.Ranks(t.attempt.ID)
	if err != nil {
		return nil, err
	}
	heard, err := r.LastHeard(t.attempt.ID, len(ranks))
	if err != nil {
		return nil, err
	}
	nodes, err := r.AttemptNodes(t.attempt.ID)
	if err != nil {
		return nil, err
	}
	last := max(s.since, *t.attempt.RunningAt)
	for _, node := range nodes {
		if last = max(last, node.ConnectedAt); !node.Connected {
			last = store.TimeOf(now)
		}
	}
	var first *store.Process
	for i, p := range ranks {
		at, spoke := heard[p.Number]
		if last = max(last, at); spoke && p.State == spec.RankRunning && (first == nil || at < heard[first.Number]) {
			first = &ranks[i]
		}
	}
	if t.stallDue = last.Time().Add(time.Duration(t.Spec.StallTimeout)); t.stallDue.After(now) {
		return nil, nil
	}
	cause := &spec.Cause{
		Code: spec.CauseStalled, Evidence: fmt.Sprintf("no rank printed or reported anything for %v", t.Spec.StallTimeout),
		Advice: "Read the artifacts under stall/, if py-spy or PyTorch's flight recorder left any. If the silence is normal, raise stall_timeout.",
	}
	if first != nil && (len(heard) > 1 || len(ranks) == 1) { // the only rank that prints is not to blame for that
		cause.Rank, cause.Node = &first.Rank, first.Node
		cause.Evidence += fmt.Sprintf("; rank %d went quiet first, %v ago", first.Rank, now.Sub(heard[first.Number].Time()).Round(100*time.Millisecond))
	}
	return cause, nil
}
