package store

import (
	"context"

	"ringside/spec"
)

// DeleteRun deletes a run with all that it stored, unless check refuses. One write checks it and makes it
// vanish, so a call that is cut short leaves either the whole run or only rows for [Store.Tidy] to clear.
func (s *Store) DeleteRun(ctx context.Context, id int64, check func(Reader, *Run) error) error {
	err := s.Write(ctx, func(tx *Tx) error {
		run, err := tx.Run(id)
		if err != nil {
			return err
		}
		if err := check(tx.Reader, run); err != nil {
			return err
		}
		return tx.hideRun(run)
	})
	if err != nil {
		return err
	}
	_ = s.purgeRun(ctx, id) // if this fails, Tidy finishes it
	return nil
}

func (tx *Tx) hideRun(run *Run) error {
	id := run.ID
	if err := tx.judgeBacklogged(id); err != nil {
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
	if run.Spec.SubmitEnv != "" {
		if err := tx.deleteUnusedSubmitEnv(id); err != nil {
			return err
		}
	}
	if run.GroupID != nil {
		if err := tx.deleteGroupIfEmpty(*run.GroupID); err != nil {
			return err
		}
	}
	tx.Wake(StreamTopic(id))
	last := run.Summary()
	last.Deleted = true
	return tx.publish(ClusterStream, spec.FrameRun, id, last)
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
