package scheduler

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
)

// SubmitGroup makes a group for a user, and returns it with its runs once they are all stored. If key is not
// empty and the user has submitted with it before, it returns that group. A fault in a spec is a [spec.Invalid].
func (s *Scheduler) SubmitGroup(ctx context.Context, user string, suite *spec.Suite, key string) (spec.Group, error) {
	var group *store.Group
	var stages []*store.Stage
	err := s.Store.Write(ctx, func(tx *store.Tx) (err error) {
		group, stages, err = addGroup(tx, user, suite, key)
		return err
	})
	if err != nil {
		return spec.Group{}, err
	}
	if err := s.settleGroup(ctx, group.ID); err != nil {
		return spec.Group{}, err
	}
	if stages != nil && !slices.ContainsFunc(stages, func(stage *store.Stage) bool { return stage.Culprit != "" }) {
		return describeNewGroup(group, stages), nil
	}
	return store.Get(store.Browsing(ctx), s.Store, func(r store.Reader) (spec.Group, error) { return r.GroupWithRuns(group.ID) })
}

// describeNewGroup is a group as it was made. Reading its runs back would take as long as storing them.
func describeNewGroup(group *store.Group, stages []*store.Stage) spec.Group {
	described := group.Describe(0)
	described.Runs = make([]spec.Run, 0, group.Size)
	for _, stage := range stages {
		for index := range stage.Size {
			described.Runs = append(described.Runs, newRun(stage, index, group.CreatedAt).Summary())
		}
	}
	return described
}

// AddGroup is [Scheduler.SubmitGroup] within a write. Its cost grows with the specs and not with
// the runs: it stores the first runs, and the leader the rest. The group is whole once the write commits.
func AddGroup(tx *store.Tx, user string, suite *spec.Suite, key string) (*store.Group, error) {
	group, _, err := addGroup(tx, user, suite, key)
	if err != nil {
		return nil, err
	}
	return tx.Group(group.ID)
}

// addGroup returns the group and its stages as they were made. There are no stages if the key has made the group before.
func addGroup(tx *store.Tx, user string, suite *spec.Suite, key string) (*store.Group, []*store.Stage, error) {
	group := &store.Group{Name: suite.Stages[0].Spec.Name, UserName: user, State: spec.Queued, InOrder: suite.InOrder, Size: suite.Runs}
	if key != "" {
		group.RequestKey = &key
		group.Digest = digestOf(suite)
		earlier, err := tx.GroupByRequestKey(user, key)
		switch {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return nil, nil, err
		case earlier.Digest != group.Digest:
			return nil, nil, fmt.Errorf("that Idempotency-Key made group %d, whose specs differ; %w", earlier.ID, ErrKeyReused)
		default:
			return earlier, nil, nil
		}
	}
	if err := tx.AddGroup(group); err != nil {
		return nil, nil, err
	}
	stages, err := addStages(tx, user, suite, &group.ID)
	if err != nil {
		return nil, nil, err
	}
	_, err = settleSome(tx, &group.ID, 0)
	return group, stages, err
}

func digestOf(suite *spec.Suite) string {
	sum := sha256.New()
	for _, stage := range suite.Stages {
		_ = json.NewEncoder(sum).Encode(stage.Spec) // specs always encode
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// addStages stores a suite's stages with none of their runs.
func addStages(tx *store.Tx, user string, suite *spec.Suite, groupID *int64) ([]*store.Stage, error) {
	first, err := tx.ReserveRunIDs(suite.Runs)
	if err != nil {
		return nil, err
	}
	ids := []int64{first}
	for i, stage := range suite.Stages {
		ids = append(ids, ids[i]+int64(stage.Spec.Runs()))
	}
	vetted, err := vetStages(tx.Reader, user, suite.Stages, ids, groupID)
	if err != nil {
		return nil, err
	}
	var stages []*store.Stage
	for i, source := range suite.Stages {
		template := vetted[i].template
		dependencies := vetted[i].dependencies
		size := template.Runs()
		stage := &store.Stage{
			ID: ids[i], GroupID: groupID, UserName: user, Size: size, Unstored: size, Gated: size, Unfinished: size,
			MaxParallel: template.MaxParallel, GateReason: gateReason(suite, i, ids), Template: &template, Held: source.Held,
		}
		if suite.InOrder && i > 0 {
			dependencies[store.Dependency{ID: ids[i-1], IsStage: true}] = true
		}
		if culprit := vetted[i].culprit; culprit != "" {
			stage.Culprit = culprit
			stage.CancelReason = lifecycle.NotStarted(culprit)
			stage.CancelFrom = stage.ID
		}
		if err := tx.AddStage(stage, dependencies); err != nil {
			return nil, err
		}
		if err := tx.AddConditions(stage, vetted[i].conditions); err != nil {
			return nil, err
		}
		if err := keepSubmitEnv(tx, user, source.Document, stage.ID); err != nil {
			return nil, err
		}
		stages = append(stages, stage)
	}
	return stages, nil
}

// CancelGroup cancels each of a group's runs that has not ended. With force, their ranks get no grace.
func (s *Scheduler) CancelGroup(ctx context.Context, id int64, reason string, force bool) error {
	err := s.Store.Write(ctx, func(tx *store.Tx) error {
		group, err := tx.Group(id)
		if err != nil || group.State.Ended() {
			return err
		}
		if group.CancelReason == "" {
			group.CancelReason = reason
		}
		if err := tx.SaveGroup(group); err != nil {
			return err
		}
		return tx.CancelStages(id, reason, force)
	})
	if err != nil {
		return err
	}
	return s.settleGroup(ctx, id)
}
