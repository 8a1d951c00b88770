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

// A long queue's reasons change with every run that starts or ends, so at most explainMost are rewritten every explainEvery.
// In a short queue, a run's first reason is never put off.
const (
	explainEvery = 250 * time.Millisecond
	explainMost  = 32
	shortQueue   = 4
)

// explain stores the waiting reasons that changed, the stalest first. It returns how long until those that it put off are due.
func (s *Scheduler) explain(ctx context.Context, plan []placement.Decision, now time.Time) (time.Duration, error) {
	wait := idleFor
	dueIn := s.explainedAt.Add(explainEvery).Sub(now)
	var changed []*placement.Decision
	for i := range plan {
		d := &plan[i]
		stored := s.view.runs[d.Run].Run.Reason
		if d.Reason == "" || d.Reason == stored {
			continue
		}
		urgent := stored == spec.ReasonSubmitted && len(plan) <= shortQueue
		if dueIn > 0 && !urgent {
			wait = dueIn
			continue
		}
		changed = append(changed, d)
	}
	if len(changed) == 0 {
		return wait, nil
	}
	if dueIn <= 0 {
		s.explainedAt = now
	}
	slices.SortStableFunc(changed, func(a, b *placement.Decision) int {
		return s.view.runs[a.Run].explainedAt.Compare(s.view.runs[b.Run].explainedAt)
	})
	changed = changed[:min(len(changed), explainMost)]
	for _, d := range changed {
		s.view.runs[d.Run].explainedAt = now
	}
	return wait, s.lead(ctx, func(tx *store.Tx) error {
		for _, d := range changed {
			if err := saveReason(tx, *d); err != nil {
				return err
			}
		}
		return nil
	})
}

func saveReason(tx *store.Tx, d placement.Decision) error {
	run, err := tx.Run(d.Run)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || run.State != spec.Queued {
		return err
	}
	run.Reason = d.Reason
	return tx.SaveRun(run)
}
