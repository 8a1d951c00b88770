package store

import (
	"context"
	"time"

	"gorm.io/gorm"

	"ringside/internal/observe"
)

// WriteOutput is [Store.Write] for what one run produced. It does not exclude control writes, so apply
// may write only rows that the run's counter guards (segments, series, sweeps) and rows that nothing else writes.
// A runID of 0 locks no run.
//
// On PostgreSQL it has a connection of its own and locks only that run. On SQLite it waits behind control writes.
func (s *Store) WriteOutput(ctx context.Context, runID int64, apply func(*Tx) error) error {
	if !s.Shared() {
		return s.enqueue(ctx, s.outputWrites, observe.OutputWait, apply)
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	pool := s.engine.output.WithContext(ctx)
	w := s.newWrite(ctx, apply)
	began := time.Now()
	err := pool.Transaction(func(db *gorm.DB) error {
		if err := lockRun(db, runID); err != nil {
			return err
		}
		observe.OutputWait.Observe(time.Since(began).Seconds())
		return w.run(db)
	})
	if w.err != nil {
		return w.err
	}
	// Wake readers even after an error, since only the commit's answer may have been lost.
	s.watchers.wake(w.topics)
	// NOTIFY holds a database-wide lock until its transaction is on disk, so it comes after the commit.
	// If it fails, other servers' readers catch up at the run's next write.
	_ = s.notify(pool, []*write{w})
	return err
}

// lockRun locks the run's counter. Output takes no other lock first, so it holds nothing while it waits for a control write.
func lockRun(db *gorm.DB, runID int64) error {
	if runID == 0 {
		return nil
	}
	return db.Exec("SELECT FROM counters WHERE stream = ? FOR NO KEY UPDATE", runID).Error
}
