package store

import (
	"context"
	"fmt"
	"slices"

	"ringside/spec"
)

// DeleteRun deletes a run that has ended, with all that it stored. One write makes it vanish, so
// a call that is cut short leaves either the whole run or only rows for [Store.Tidy] to clear.
func (s *Store) DeleteRun(ctx context.Context, id int64) error {
	if err := s.Write(ctx, func(tx *Tx) error { return tx.hideRun(id) }); err != nil {
		return err
	}
	_ = s.purgeRun(ctx, id) // if this fails, Tidy finishes it
	return nil
}

func (tx *Tx) hideRun(id int64) error {
	run, err := tx.Run(id)
	if err != nil {
		return err
	}
	if err := tx.checkDeletable(run); err != nil {
		return err
	}
	if err := tx.discardHeldFiles(run); err != nil {
		return err
	}
	// The counter goes first. Output that holds it also needs the run's row, which changing request_key locks.
	if err := tx.db.Exec("DELETE FROM counters WHERE stream = ?", id).Error; err != nil {
		return err
	}
	if err := tx.db.Exec("UPDATE runs SET deleted = ?, request_key = NULL WHERE id = ?", true, id).Error; err != nil {
		return err
	}
	tx.Wake(StreamTopic(id))
	last := run.Summary()
	last.Deleted = true
	return tx.publish(ClusterStream, spec.FrameRun, id, last)
}

func (r Reader) checkDeletable(run *Run) error {
	if !run.State.Ended() {
		return fmt.Errorf("run %d is %s; cancel it first: %w", run.ID, run.State, ErrConflict)
	}
	held, err := all[Slot](r.db.Where("run_id = ?", run.ID).Limit(1))
	if err != nil {
		return err
	}
	if len(held) > 0 {
		return fmt.Errorf("run %d may still have processes on %s, which is lost; wait for it, or remove the node: %w", run.ID, held[0].Node, ErrConflict)
	}
	resumers, err := r.resumers()
	if err != nil {
		return err
	}
	if other, needed := resumers[run.ID]; needed {
		return fmt.Errorf("run %d resumes from the checkpoint of run %d; wait for it to end, or cancel it: %w", other, run.ID, ErrConflict)
	}
	return nil
}

// resumers maps each run whose checkpoint is still needed to an unfinished run that resumes from it.
func (r Reader) resumers() (map[int64]int64, error) {
	runs, err := all[Run](r.db.Select("id", "spec").Where("kind = ? AND state IN ?", spec.KindTrain, []spec.State{spec.Queued, spec.Starting, spec.Running, spec.Stopping}))
	if err != nil {
		return nil, err
	}
	resumers := map[int64]int64{}
	for _, run := range runs {
		if source, err := ParseRunID(run.Spec.Train.Resume); err == nil {
			resumers[source] = run.ID
		}
	}
	return resumers, nil
}

// purgeRun deletes a hidden run's output a part at a time, so that no other write waits for gigabytes.
// Its blobs go once nothing else uses them.
func (s *Store) purgeRun(ctx context.Context, id int64) error {
	const rows = 256
	parts := []string{
		"DELETE FROM log_chunks WHERE run_id = ? AND seq IN (SELECT seq FROM log_chunks WHERE run_id = ? ORDER BY seq LIMIT ?)",
		"DELETE FROM segments WHERE run_id = ? AND (kind, first_seq) IN (SELECT kind, first_seq FROM segments WHERE run_id = ? ORDER BY kind, first_seq LIMIT ?)",
	}
	return s.writeInParts(ctx, func(tx *Tx) (more bool, err error) {
		for _, part := range parts {
			deleted := tx.db.Exec(part, id, id, rows)
			if deleted.Error != nil || deleted.RowsAffected == rows {
				return true, deleted.Error
			}
		}
		if err := tx.discardRunObjects(id); err != nil {
			return false, err
		}
		return false, tx.db.Exec("DELETE FROM runs WHERE id = ?", id).Error
	})
}

// purgeRuns finishes the deletions that were cut short.
func (s *Store) purgeRuns(ctx context.Context) error {
	var ids []int64
	if err := s.reader(ctx).db.Model(&Run{}).Where("deleted").Pluck("id", &ids).Error; err != nil {
		return err
	}
	for _, id := range ids {
		if err := s.purgeRun(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// ExpiredRuns lists up to limit runs that ended before a time, and that can be deleted.
func (r Reader) ExpiredRuns(before Time, limit int) (ids []int64, err error) {
	resumers, err := r.resumers()
	if err != nil {
		return nil, err
	}
	err = r.runs().Where("ended_at < ? AND id NOT IN (SELECT run_id FROM slots)", before).Limit(limit+len(resumers)).Pluck("id", &ids).Error
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id int64) bool { return resumers[id] != 0 })
	return ids[:min(len(ids), limit)], nil
}

// DeleteNode forgets a lost node, and whatever may still run on it.
func (tx *Tx) DeleteNode(name string) error {
	node, err := tx.Node(name)
	if err != nil {
		return err
	}
	for _, statement := range []string{
		"UPDATE shares SET state = 'done' WHERE node = ? AND state = 'lost'",
		"DELETE FROM slots WHERE node = ?",
		"DELETE FROM nodes WHERE name = ?",
	} {
		if err := tx.db.Exec(statement, name).Error; err != nil {
			return err
		}
	}
	tx.Wake(QueueTopic)
	last := node.Describe()
	last.Deleted = true
	return tx.publish(ClusterStream, spec.FrameNode, 0, last)
}
