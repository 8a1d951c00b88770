package scheduler

import (
	"context"
	"errors"
	"fmt"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
)

// ErrKeyReused is returned when an idempotency key comes back with another spec.
var ErrKeyReused = errors.New("use a new key for a new run")

// Submit queues a run for a user. If key is not empty and the user has submitted
// with it before, it returns that run instead. A fault in the spec is a [spec.Invalid].
func (s *Scheduler) Submit(ctx context.Context, user string, doc *spec.Document, key string) (described spec.Run, err error) {
	err = s.Store.Write(ctx, func(tx *store.Tx) error {
		run, err := submit(tx, user, doc, key)
		if err != nil {
			return err
		}
		described, err = tx.Describe(run)
		return err
	})
	return described, err
}

func submit(tx *store.Tx, user string, doc *spec.Document, key string) (*store.Run, error) {
	if doc.Spec.Matrix != nil {
		return nil, doc.Errorf("matrix", "makes a group of runs, and this route makes one run; send it to POST /api/v1/groups")
	}
	run := &store.Run{Name: doc.Spec.Name, Kind: doc.Spec.Kind, UserName: user, Priority: doc.Spec.Priority,
		State: spec.Queued, Reason: spec.ReasonSubmitted, Spec: doc.Spec}
	if key != "" {
		earlier, err := tx.RunByRequestKey(user, key)
		switch {
		case errors.Is(err, store.ErrNotFound):
			run.RequestKey = &key
		case err != nil:
			return nil, err
		case !earlier.SubmittedAs(&doc.Spec):
			return nil, fmt.Errorf("that Idempotency-Key made run %d, whose spec differs; %w", earlier.ID, ErrKeyReused)
		default:
			return earlier, nil
		}
	}
	if len(doc.Spec.After) > 0 {
		return submitDependent(tx, user, doc, key)
	}
	capped, err := vetSpec(tx.Reader, user, doc)
	if err != nil {
		return nil, err
	}
	run.SetSpec(capped)
	if err := lifecycle.AvoidAwaitedNodes(tx, run); err != nil {
		return nil, err
	}
	if doc.Held {
		run.HeldBy = &store.Holder{User: user}
	}
	if err := tx.AddRun(run); err != nil {
		return nil, err
	}
	return run, keepSubmitEnv(tx, user, doc, run.ID)
}

// submitDependent makes a run with after, which is a stage with no group.
func submitDependent(tx *store.Tx, user string, doc *spec.Document, key string) (*store.Run, error) {
	suite, err := spec.NewSuite([]*spec.Document{doc})
	if err != nil {
		return nil, err
	}
	stages, err := addStages(tx, user, suite, nil)
	if err != nil {
		return nil, err
	}
	id := stages[0].ID
	// The first step stores the run. A second cancels it, if a dependency has failed already.
	for {
		stage, err := tx.UnsettledStage(nil, id)
		if errors.Is(err, store.ErrNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		if _, err := settleStage(tx, stage, partRuns); err != nil {
			return nil, err
		}
	}
	if key != "" {
		if err := tx.SetRequestKey(id, key, &doc.Spec); err != nil {
			return nil, err
		}
	}
	return tx.Run(id)
}
