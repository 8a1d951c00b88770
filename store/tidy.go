package store

import "time"

// abandonedUpload is the age at which an unfinished blob is taken to be left by a crash.
const abandonedUpload = 24 * time.Hour

// Tidy deletes what nobody can use any more: old frames of the cluster's stream,
// expired sessions and abandoned uploads.
func (tx *Tx) Tidy() error {
	last, err := tx.Cursor(ClusterStream)
	if err != nil {
		return err
	}
	if err := tx.db.Where("stream = ? AND seq <= ?", ClusterStream, last-keptClusterFrames).Delete(&frame{}).Error; err != nil {
		return err
	}
	if err := tx.db.Where("expires_at < ?", tx.Now).Delete(&Session{}).Error; err != nil {
		return err
	}
	return tx.db.Where("ref IS NULL AND created_at < ?", tx.Now.Add(-abandonedUpload)).Delete(&blob{}).Error
}
