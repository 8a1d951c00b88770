package store

import "ringside/spec"

// PublishAsReleased adds a run's frame as servers did before they stored changes.
func (tx *Tx) PublishAsReleased(run *Run) error {
	if err := tx.db.Exec("DELETE FROM published_runs WHERE run_id = ?", run.ID).Error; err != nil {
		return err
	}
	whole, err := tx.withRanks(run)
	if err != nil {
		return err
	}
	return tx.publish(run.ID, spec.FrameRun, run.ID, whole)
}
