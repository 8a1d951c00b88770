package store

import "context"

// Tidy deletes what nobody can use any more: old frames of the cluster's stream, expired rows, old node history,
// unused blobs and what is left of deleted runs. It also works through the ledger's backlog.
func (s *Store) Tidy(ctx context.Context) error {
	err := s.Write(ctx, func(tx *Tx) error {
		last, err := tx.Cursor(ClusterStream)
		if err != nil {
			return err
		}
		if err := tx.db.Where("stream = ? AND seq <= ?", ClusterStream, last-keptClusterFrames).Delete(&frame{}).Error; err != nil {
			return err
		}
		for _, table := range []any{&Session{}, &sample{}, &Marker{}} {
			if err := tx.db.Where("expires_at < ?", tx.Now).Delete(table).Error; err != nil {
				return err
			}
		}
		for _, table := range []any{&nodeEvent{}, &Blame{}} {
			if err := tx.db.Where("at < ?", tx.Now.Add(-nodeEventLife)).Delete(table).Error; err != nil {
				return err
			}
		}
		return tx.discardBlobs("used_at BETWEEN 1 AND ? AND "+blobIsUnused, tx.Now.Add(-unusedBlobLife))
	})
	if err != nil {
		return err
	}
	if err := s.judgeLedgerBacklog(ctx); err != nil {
		return err
	}
	if err := s.purgeRuns(ctx); err != nil {
		return err
	}
	return s.writeInParts(ctx, (*Tx).deleteSomeChunks)
}

// writeInParts repeats a write for as long as it has more to do.
func (s *Store) writeInParts(ctx context.Context, part func(*Tx) (more bool, err error)) error {
	for more := true; more; {
		err := s.Write(ctx, func(tx *Tx) (err error) {
			more, err = part(tx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
