package store

import (
	"slices"
	"time"
)

// unusedBlobLife is how long an upload is kept that no run has come to use, or that never finished.
const unusedBlobLife = 24 * time.Hour

const blobIsUnused = `NOT EXISTS (SELECT 1 FROM artifacts WHERE artifacts.ref = blobs.ref)
	AND NOT EXISTS (SELECT 1 FROM run_inputs WHERE run_inputs.ref = blobs.ref)
	AND NOT EXISTS (SELECT 1 FROM stage_inputs WHERE stage_inputs.ref = blobs.ref)
	AND NOT EXISTS (SELECT 1 FROM schedule_inputs WHERE schedule_inputs.ref = blobs.ref)
	AND NOT EXISTS (SELECT 1 FROM staged_files WHERE staged_files.ref = blobs.ref)
	AND NOT EXISTS (SELECT 1 FROM snapshot_blobs WHERE snapshot_blobs.ref = blobs.ref)`

// discardBlobs hides blobs at once. Tidy deletes their chunks a few at a time, so that no other write waits for gigabytes.
func (tx *Tx) discardBlobs(condition string, args ...any) error {
	return tx.db.Exec("UPDATE blobs SET ref = NULL, used_at = 0 WHERE "+condition, args...).Error
}

// discardUnused discards those of the given blobs that nothing uses. It spares one that was uploaded lately for a future run.
func (tx *Tx) discardUnused(refs []string) error {
	for batch := range slices.Chunk(refs, batchRows) {
		if err := tx.discardBlobs("ref IN ? AND used_at <= ? AND "+blobIsUnused, batch, tx.Now.Add(-unusedBlobLife)); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) deleteSomeChunks() (more bool, err error) {
	deleted := tx.db.Exec(`DELETE FROM blob_chunks WHERE (blob_id, number) IN
		(SELECT blob_id, number FROM blob_chunks WHERE blob_id IN (SELECT id FROM blobs WHERE ref IS NULL AND used_at = 0) LIMIT 16)`)
	if deleted.Error != nil || deleted.RowsAffected > 0 {
		return true, deleted.Error
	}
	return tx.deleteSomeBlobs()
}

// deleteSomeBlobs deletes discarded blobs that have no chunk left in the database.
func (tx *Tx) deleteSomeBlobs() (more bool, err error) {
	rows, err := all[blob](tx.db.Where("ref IS NULL AND used_at = 0").Limit(batchRows))
	if err != nil || len(rows) == 0 {
		return false, err
	}
	for _, row := range rows {
		if row.Folder == "" {
			continue
		}
		if err := tx.discardFolder(row.Folder); err != nil {
			return false, err
		}
	}
	return len(rows) == batchRows, tx.db.Delete(&rows).Error
}
