package store

import (
	"context"
	"fmt"

	"ringside/spec"
)

// DeleteRun deletes a run that has ended, with all that it stored. Its blobs go once nothing else uses them.
func (s *Store) DeleteRun(ctx context.Context, id int64) (err error) {
	for more := true; more && err == nil; {
		err = s.Write(ctx, func(tx *Tx) (err error) {
			more, err = tx.deleteSomeOfRun(id)
			return err
		})
	}
	return err
}

// deleteSomeOfRun takes a long log a part at a time, so that no other write waits for gigabytes.
func (tx *Tx) deleteSomeOfRun(id int64) (more bool, err error) {
	const chunks = 256
	run, err := tx.Run(id)
	if err != nil {
		return false, err
	}
	if !run.State.Ended() {
		return false, fmt.Errorf("run %d is %s; cancel it first: %w", id, run.State, ErrConflict)
	}
	if held, err := all[Slot](tx.db.Where("run_id = ?", id).Limit(1)); err != nil {
		return false, err
	} else if len(held) > 0 {
		return false, fmt.Errorf("run %d may still have processes on %s, which is lost; wait for it, or remove the node: %w", id, held[0].Node, ErrConflict)
	}
	deleted := tx.db.Exec("DELETE FROM log_chunks WHERE run_id = ? AND seq IN (SELECT seq FROM log_chunks WHERE run_id = ? ORDER BY seq LIMIT ?)", id, id, chunks)
	if deleted.Error != nil || deleted.RowsAffected == chunks {
		return true, deleted.Error
	}
	for _, statement := range []string{"DELETE FROM runs WHERE id = ?", "DELETE FROM counters WHERE stream = ?"} {
		if err := tx.db.Exec(statement, id).Error; err != nil {
			return false, err
		}
	}
	tx.Wake(StreamTopic(id))
	last := run.Summary()
	last.Deleted = true
	return false, tx.publish(ClusterStream, spec.FrameRun, id, last)
}

// ExpiredRuns lists up to limit runs that ended before a time, and hold no slot.
func (r Reader) ExpiredRuns(before Time, limit int) (ids []int64, err error) {
	err = r.db.Model(&Run{}).Where("ended_at < ? AND id NOT IN (SELECT run_id FROM slots)", before).Limit(limit).Pluck("id", &ids).Error
	return ids, err
}

// DeleteNode forgets a lost node, and whatever may still run on it.
func (tx *Tx) DeleteNode(name string) error {
	node, err := tx.Node(name)
	if err != nil {
		return err
	}
	if state, _ := node.State(); state != spec.NodeLost {
		return fmt.Errorf("%s is %s; stop its worker, and wait until it is lost: %w", name, state, ErrConflict)
	}
	for _, statement := range []string{"UPDATE shares SET state = 'done' WHERE node = ? AND state = 'lost'", "DELETE FROM slots WHERE node = ?", "DELETE FROM nodes WHERE name = ?"} {
		if err := tx.db.Exec(statement, name).Error; err != nil {
			return err
		}
	}
	tx.Wake(QueueTopic)
	last := node.Describe()
	last.Deleted = true
	return tx.publish(ClusterStream, spec.FrameNode, 0, last)
}
