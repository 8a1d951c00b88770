package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// A gated run is not in the view, so it costs a cycle nothing, reserves nothing and takes no quota.
// Once its stage's dependencies are met, the cycle admits as many runs as it could place.

const (
	// A stage with fewer admitted runs waiting than one plan can place is brought up to admittedPerStage.
	admittedPerStage = maxPlacedPerWrite + 16
	// These bound what one cycle admits for a user, and what one write does.
	admittedPerUser  = 2 * admittedPerStage
	admittedPerWrite = 16
)

// stageRuns is the admitted runs of an open stage, less those that are held.
type stageRuns struct {
	store.OpenStage
	placed int
	queued []*store.Run
}

// admission is a gated run that may join the queue.
type admission struct{ stage, run int64 }

// refreshStages follows the refresh of the runs. It finds the runs to admit, and the admitted ones that may not start.
func (v *view) refreshStages(r store.Reader) error {
	v.admissions = nil
	v.barred = nil
	open, err := r.OpenStages()
	if err != nil || len(open) == 0 {
		return err
	}
	v.barred = map[int64]string{}
	admitted := map[string]int{}
	for _, stage := range v.runsByStage(open) {
		v.bar(stage)
		wanted := min(stage.wanted(v.changedGated[stage.ID]), admittedPerUser-admitted[stage.UserName])
		if wanted <= 0 {
			continue
		}
		ids, err := r.GatedRuns(stage.ID, wanted)
		if err != nil {
			return err
		}
		admitted[stage.UserName] += len(ids)
		for _, id := range ids {
			v.admissions = append(v.admissions, admission{stage: stage.ID, run: id})
		}
	}
	return nil
}

func (v *view) runsByStage(open []store.OpenStage) []*stageRuns {
	stages := make([]*stageRuns, len(open))
	byID := make(map[int64]*stageRuns, len(open))
	for i := range open {
		stages[i] = &stageRuns{OpenStage: open[i]}
		byID[open[i].ID] = stages[i]
	}
	for _, t := range v.runs {
		if t.Run.StageID == nil {
			continue
		}
		stage := byID[*t.Run.StageID]
		switch {
		case stage == nil:
		case t.Attempt != nil:
			stage.placed++
		case !t.Run.Held():
			stage.queued = append(stage.queued, t.Run)
		}
	}
	return stages
}

// wanted is how many more runs to admit. A gated run that has changed may now outrank those that were admitted.
func (s *stageRuns) wanted(changedRuns int) int {
	if s.Cancelled {
		return 0
	}
	wanted := changedRuns
	if len(s.queued) < maxPlacedPerWrite {
		wanted = max(wanted, admittedPerStage-len(s.queued))
	}
	if s.MaxParallel > 0 {
		wanted = min(wanted, s.MaxParallel-s.placed-len(s.queued))
	}
	return min(wanted, s.Gated)
}

// bar keeps the runs of a cancelled stage from starting, and any that are past max_parallel since a hold was released.
func (v *view) bar(stage *stageRuns) {
	if stage.Cancelled {
		for _, run := range stage.queued {
			v.barred[run.ID] = ""
		}
		return
	}
	places := max(stage.MaxParallel-stage.placed, 0)
	if stage.MaxParallel == 0 || len(stage.queued) <= places {
		return
	}
	slices.SortFunc(stage.queued, func(a, b *store.Run) int {
		return cmp.Or(cmp.Compare(b.Attempt, a.Attempt), cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
	})
	for _, run := range stage.queued[places:] {
		v.barred[run.ID] = reasonTurn(stage.MaxParallel)
	}
}

func (v *view) isBarred(runID int64) bool {
	_, barred := v.barred[runID]
	return barred
}

// withBarred adds to a plan why each barred run waits.
func (v *view) withBarred(plan []placement.Decision) []placement.Decision {
	plan = slices.Clip(plan)
	for id, reason := range v.barred {
		plan = append(plan, placement.Decision{Run: id, Reason: reason})
	}
	return plan
}

// refreshAndAdmit brings the view up to date, with any runs that may now join the queue.
func (s *Scheduler) refreshAndAdmit(ctx context.Context) error {
	if err := s.refresh(ctx); err != nil || len(s.view.admissions) == 0 {
		return err
	}
	if err := s.admit(ctx); err != nil {
		return fmt.Errorf("admit runs: %w", err)
	}
	return s.refresh(ctx)
}

func (s *Scheduler) admit(ctx context.Context) error {
	for batch := range slices.Chunk(s.view.admissions, admittedPerWrite) {
		err := s.lead(ctx, func(tx *store.Tx) error {
			for _, a := range batch {
				if err := admitRun(tx, a); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func admitRun(tx *store.Tx, a admission) error {
	run, err := tx.Run(a.run)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || !run.Gated || run.Held() {
		return err
	}
	stage, err := tx.Stage(a.stage)
	if err != nil || stage.CancelReason != "" {
		return err
	}
	run.Gated = false
	run.Reason = spec.ReasonSubmitted
	// A run does not move up the queue while it may not start.
	run.Retry.EligibleAt = stage.ReadyAt
	if stage.MaxParallel > 0 {
		run.Retry.EligibleAt = tx.Now
	}
	if err := lifecycle.AvoidAwaitedNodes(tx, run); err != nil {
		return err
	}
	if err := tx.CountInStage(stage, 1, 0); err != nil {
		return err
	}
	return tx.SaveRun(run)
}

// startInGroup rechecks that a run's stage lets it start, and marks its group as running.
func startInGroup(tx *store.Tx, run *store.Run) error {
	if run.GroupID == nil {
		return nil
	}
	stage, err := tx.Stage(*run.StageID)
	if err != nil {
		return err
	}
	if stage.CancelReason != "" {
		return errStale
	}
	if stage.MaxParallel > 0 {
		placed, err := tx.CountPlacedInStage(stage)
		if err != nil {
			return err
		}
		if placed >= stage.MaxParallel {
			return errStale
		}
	}
	return tx.StartGroup(*run.GroupID)
}
