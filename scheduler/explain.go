package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// explain stores the reasons that changed, the stalest first. In a short queue, a run's first is never put off.
func (s *Scheduler) explain(ctx context.Context, plan []placement.Decision) (time.Duration, error) {
	const shortQueue = 4
	wait, due := idleFor, time.Until(s.explained.Add(explainEvery))
	var changed []placement.Decision
	for _, d := range plan {
		switch old := s.view.runs[d.Run].Reason; {
		case d.Reason == "" || d.Reason == old:
		case due > 0 && (old != reasonSubmitted || len(plan) > shortQueue):
			wait = due
		default:
			changed = append(changed, d)
		}
	}
	if len(changed) == 0 {
		return wait, nil
	}
	if due <= 0 {
		s.explained = time.Now()
	}
	slices.SortStableFunc(changed, func(a, b placement.Decision) int {
		return s.view.runs[a.Run].explained.Compare(s.view.runs[b.Run].explained)
	})
	changed = changed[:min(len(changed), explainMost)]
	for _, d := range changed {
		s.view.runs[d.Run].explained = time.Now()
	}
	return wait, s.lead(ctx, func(tx *store.Tx) error {
		for _, d := range changed {
			run, err := tx.Run(d.Run)
			if err == nil && run.State == spec.Queued {
				run.Reason = d.Reason
				err = tx.SaveRun(run)
			}
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		return nil
	})
}
