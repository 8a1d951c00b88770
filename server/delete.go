package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
)

// DeleteRun deletes a run with all that it stored, unless it is unfinished or still needed.
func (s *Server) DeleteRun(ctx context.Context, id int64) error {
	return s.Store.DeleteRun(ctx, id, checkDeletable)
}

func checkDeletable(r store.Reader, run *store.Run) error {
	if !run.State.Ended() {
		return fmt.Errorf("run %d is %s; cancel it first: %w", run.ID, run.State, store.ErrConflict)
	}
	open, err := r.OpenAllocationOf(run.ID)
	if err == nil {
		return fmt.Errorf("run %d may still have processes on %s, which is lost; wait for it, or remove the node: %w", run.ID, open.Node, store.ErrConflict)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	resumers, err := findResumers(r)
	if err != nil {
		return err
	}
	if other, needed := resumers[run.ID]; needed {
		return fmt.Errorf("run %d resumes from the checkpoint of run %d; wait for it to end, or cancel it: %w", other, run.ID, store.ErrConflict)
	}
	return nil
}

// findResumers maps each run whose checkpoint is still needed to an unfinished run that resumes from it.
func findResumers(r store.Reader) (map[int64]int64, error) {
	runs, err := r.UnfinishedSpecs(spec.KindTrain)
	if err != nil {
		return nil, err
	}
	resumers := map[int64]int64{}
	for _, run := range runs {
		if source, err := store.ParseRunID(run.Spec.Train.Resume); err == nil {
			resumers[source] = run.ID
		}
	}
	return resumers, nil
}

// expiredRuns lists up to limit runs that ended before a time, and that can be deleted.
func expiredRuns(r store.Reader, before store.Time, limit int) ([]int64, error) {
	resumers, err := findResumers(r)
	if err != nil {
		return nil, err
	}
	ids, err := r.RunsEndedBefore(before, limit+len(resumers))
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id int64) bool { return resumers[id] != 0 })
	return ids[:min(len(ids), limit)], nil
}
