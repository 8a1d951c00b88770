package scheduler

import (
	"context"
	"encoding/json"
	"errors"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
)

// A stage is unsettled while it has runs to store or to cancel. That work is done in parts, so that no other
// write waits long for it. The request that caused it sees it through, and the leader does whatever is left.

const (
	// A part stores or cancels up to partRuns gated runs, with up to partBytes of specs.
	partRuns  = 128
	partBytes = 256 << 10
	// slowRunCost is what each stage takes of a part's budget, in gated runs. A run with frames of its own costs that many times as much.
	slowRunCost = 8
	// maxPublishedRuns is the largest group whose gated runs get frames in the cluster's stream.
	maxPublishedRuns = 100
)

// Settle stores and cancels the runs of all stages until ctx ends. It is for the leader.
func (s *Scheduler) Settle(ctx context.Context) {
	changed, stop := s.Store.Watch(store.StageTopic)
	defer stop()
	for ctx.Err() == nil {
		wait := idleFor
		if err := s.settle(ctx, nil); err != nil && ctx.Err() == nil {
			s.Log.Error("could not store or cancel a group's runs, and will try again", "error", err)
			wait = retryAfter
		}
		select {
		case <-changed:
		case <-s.Clock.After(wait):
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) settleGroup(ctx context.Context, id int64) error { return s.settle(ctx, &id) }

// settle writes parts until no stage is unsettled, or none of a group. It goes round the stages, so a large one delays no other.
func (s *Scheduler) settle(ctx context.Context, groupID *int64) error {
	var from int64
	for {
		unsettled, err := store.Get(ctx, s.Store, func(r store.Reader) (bool, error) { return r.HasUnsettledStage(groupID) })
		if err != nil || !unsettled {
			return err
		}
		from, err = s.settlePart(ctx, groupID, from)
		if err != nil {
			return err
		}
	}
}

func (s *Scheduler) settlePart(ctx context.Context, groupID *int64, from int64) (next int64, err error) {
	s.settling.Lock()
	defer s.settling.Unlock()
	err = s.Store.Write(ctx, func(tx *store.Tx) (err error) {
		next, err = settleSome(tx, groupID, from)
		return err
	})
	return next, err
}

// settleSome does one part, of the stages from an id on. It returns the id to go on from.
func settleSome(tx *store.Tx, groupID *int64, from int64) (int64, error) {
	for budget := partRuns; budget > 0; {
		stage, err := tx.UnsettledStage(groupID, from)
		if errors.Is(err, store.ErrNotFound) {
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		spent, err := settleStage(tx, stage, budget)
		if err != nil {
			return 0, err
		}
		budget -= spent + slowRunCost
		from = stage.End()
	}
	return from, nil
}

// settleStage does some of a stage's work, and returns how much of the budget that took.
func settleStage(tx *store.Tx, stage *store.Stage, budget int) (spent int, err error) {
	var group *store.Group
	if stage.GroupID != nil {
		group, err = tx.Group(*stage.GroupID)
		if err != nil {
			return 0, err
		}
	}
	step := cancelRuns
	if stage.Unstored > 0 {
		step = storeRuns
	}
	spent, err = step(tx, stage, group, budget)
	if err != nil || group == nil {
		return spent, err
	}
	return spent, publishIfSettled(tx, group.ID)
}

// publishIfSettled leaves out a group that has ended, since its end has made a frame.
func publishIfSettled(tx *store.Tx, groupID int64) error {
	unsettled, err := tx.HasUnsettledStage(&groupID)
	if err != nil || unsettled {
		return err
	}
	group, err := tx.Group(groupID)
	if err != nil || group.State.Ended() {
		return err
	}
	return tx.PublishGroup(group)
}

// publishesRuns reports whether a group's gated runs get frames in the cluster's stream. group is nil for a run that has none.
func publishesRuns(group *store.Group) bool { return group == nil || group.Size <= maxPublishedRuns }

// pricer says what storing or cancelling each of a stage's runs takes of a part's budget. They differ only in their parameters.
type pricer struct{ commonBytes int }

func (p *pricer) cost(run *store.Run, publish bool) int {
	if p.commonBytes == 0 {
		encoded, _ := json.Marshal(run.Spec) // specs always encode
		p.commonBytes = len(encoded)
	}
	size := p.commonBytes
	for _, value := range run.Parameters {
		size += len(value)
	}
	cost := 1 + size*partRuns/partBytes + len(run.Spec.Tags)/slowRunCost
	if publish {
		return cost * slowRunCost
	}
	return cost
}

// newRun makes one of a stage's runs from its template.
func newRun(stage *store.Stage, index int, createdAt store.Time) *store.Run {
	run := &store.Run{
		ID: stage.ID + int64(index), UserName: stage.UserName, State: spec.Queued, Reason: stage.GateReason,
		CreatedAt: createdAt, GroupID: stage.GroupID, StageID: &stage.ID, Gated: true,
	}
	run.Spec, run.Parameters = stage.Template.Combination(index)
	run.Name = run.Spec.Name
	run.Kind = run.Spec.Kind
	run.Priority = run.Spec.Priority
	if stage.Held {
		run.HeldBy = &store.Holder{User: stage.UserName}
	}
	return run
}

func storeRuns(tx *store.Tx, stage *store.Stage, group *store.Group, budget int) (spent int, err error) {
	createdAt := tx.Now
	if group != nil {
		createdAt = group.CreatedAt
	}
	var prices pricer
	var runs []*store.Run
	for index := stage.Size - stage.Unstored; index < stage.Size && spent < budget; index++ {
		run := newRun(stage, index, createdAt)
		runs = append(runs, run)
		spent += prices.cost(run, publishesRuns(group))
	}
	return spent, tx.AddStageRuns(stage, runs, publishesRuns(group))
}

func cancelRuns(tx *store.Tx, stage *store.Stage, group *store.Group, budget int) (spent int, err error) {
	next := min(stage.CancelFrom+int64(budget), stage.End())
	runs, err := tx.UnfinishedRunsBetween(stage.CancelFrom, next)
	if err != nil {
		return 0, err
	}
	var prices pricer
	var gated []*store.Run
	for i := range runs {
		run := &runs[i]
		if spent >= budget {
			next = run.ID
			break
		}
		publish := publishesRuns(group) || !run.Gated
		spent += prices.cost(run, publish)
		if !publish {
			gated = append(gated, run)
			continue
		}
		if err := lifecycle.CancelOrKill(tx, run, stage.CancelReason, stage.Forced); err != nil {
			return 0, err
		}
	}
	if err := lifecycle.CancelGatedRuns(tx, stage, gated); err != nil {
		return 0, err
	}
	if next == stage.End() {
		next = 0
	}
	return spent, tx.SetCancelFrom(stage.ID, next)
}
