package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"gorm.io/gorm"
)

// Tx is one write. It sees its own changes, and is valid only within the call
// that was given it.
type Tx struct {
	Reader
	// Now is the time of the write.
	Now    Time
	topics []Topic
}

// Wake wakes the topic's watchers once the write is committed.
func (tx *Tx) Wake(topic Topic) { tx.topics = append(tx.topics, topic) }

type write struct {
	apply  func(*Tx) error
	topics []Topic
	err    error
	done   chan struct{}
}

const (
	maxWritesPerCommit = 64
	// commitTimeout frees the writer from a database that has stopped answering.
	commitTimeout = 2 * time.Minute
)

// Write calls apply in a transaction, and returns once that is durable. If apply
// fails, nothing that it did is kept. ctx bounds only the wait for its turn.
func (s *Store) Write(ctx context.Context, apply func(*Tx) error) error {
	w := &write{apply: apply, done: make(chan struct{})}
	select {
	case s.writes <- w:
		<-w.done
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.stopped:
		return errors.New("the database is closed")
	}
}

// commitWrites is the one writer. Writes that queued up during a commit share
// the next one, and so its sync to disk.
func (s *Store) commitWrites(ctx context.Context) {
	defer close(s.stopped)
	for {
		select {
		case first := <-s.writes:
			s.commit(s.gather(first))
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) gather(first *write) []*write {
	batch := []*write{first}
	for len(batch) < maxWritesPerCommit {
		select {
		case w := <-s.writes:
			batch = append(batch, w)
		default:
			return batch
		}
	}
	return batch
}

func (s *Store) commit(batch []*write) {
	db := s.engine.write
	if s.engine.writeLock != "" { // the database is across a network
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		db = db.WithContext(ctx)
	}
	err := db.Transaction(func(db *gorm.DB) error {
		if s.engine.writeLock != "" {
			if err := db.Exec(s.engine.writeLock).Error; err != nil {
				return err
			}
		}
		if len(batch) == 1 {
			return batch[0].run(db)
		}
		for _, w := range batch {
			if err := w.runIsolated(db); err != nil {
				return err
			}
		}
		return nil
	})
	for _, w := range batch {
		if w.err == nil && err != nil {
			w.err = fmt.Errorf("write to the database: %w", err)
		}
		if w.err == nil {
			s.watchers.wake(w.topics)
		}
		close(w.done)
	}
}

func (w *write) run(db *gorm.DB) (err error) {
	tx := &Tx{Reader: Reader{db}, Now: TimeOf(time.Now())}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic in a write: %v\n%s", p, debug.Stack())
		}
		w.topics, w.err = tx.topics, err
	}()
	return w.apply(tx)
}

// runIsolated keeps w's failure from the writes that share its transaction. It
// returns an error only if that transaction is beyond saving.
func (w *write) runIsolated(db *gorm.DB) error {
	if err := db.Exec("SAVEPOINT one_write").Error; err != nil {
		return err
	}
	if w.run(db) != nil {
		if err := db.Exec("ROLLBACK TO SAVEPOINT one_write").Error; err != nil {
			return errors.Join(w.err, err)
		}
	}
	return db.Exec("RELEASE SAVEPOINT one_write").Error
}
