package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"gorm.io/gorm"

	"ringside/internal/observe"
)

// Tx is one write. It sees its own changes, and is valid only within the call
// that was given it.
type Tx struct {
	Reader
	// Now is the time of the write.
	Now      Time
	topics   []Topic
	change   *Change
	audience *Audience // nil if there is none
}

// Wake wakes the topic's watchers once the write is committed.
func (tx *Tx) Wake(topic Topic) { tx.topics = append(tx.topics, topic) }

type write struct {
	store  *Store
	apply  func(*Tx) error
	change *Change
	topics []Topic
	err    error
	done   chan struct{}
}

const (
	maxWritesPerCommit = 64
	// maxOutputWritesPerCommit is small, because control waits for the commit under way.
	maxOutputWritesPerCommit = 16
	// controlCommitsInARow keeps a flood of control writes from starving output.
	controlCommitsInARow = 16
	// commitTimeout frees the writer from a database that has stopped answering.
	commitTimeout = 2 * time.Minute
)

// Write calls apply in a transaction, and returns once that is durable. If apply
// fails, nothing that it did is kept. ctx bounds only the wait for its turn.
func (s *Store) Write(ctx context.Context, apply func(*Tx) error) error {
	return s.enqueue(ctx, s.writes, observe.ControlWait, apply)
}

func (s *Store) newWrite(ctx context.Context, apply func(*Tx) error) *write {
	w := &write{store: s, apply: apply, done: make(chan struct{})}
	w.change, _ = ctx.Value(changeKey{}).(*Change)
	return w
}

func (s *Store) enqueue(ctx context.Context, queue chan<- *write, waits prometheus.Observer, apply func(*Tx) error) error {
	w := s.newWrite(ctx, apply)
	began := time.Now()
	select {
	case queue <- w:
		waits.Observe(time.Since(began).Seconds())
		<-w.done
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	case <-s.stopped:
		return errors.New("the database is closed")
	}
}

// commitWrites is the one writer. Writes that queued up during a commit share
// the next one, and so its sync to disk. Control goes before output.
func (s *Store) commitWrites(ctx context.Context) {
	defer close(s.stopped)
	for ctx.Err() == nil {
		for range controlCommitsInARow {
			batch := gather(nil, s.writes, maxWritesPerCommit)
			if len(batch) == 0 {
				break
			}
			s.commit(batch)
		}
		select {
		case first := <-s.writes:
			s.commit(gather([]*write{first}, s.writes, maxWritesPerCommit))
		case first := <-s.outputWrites:
			s.commit(gather([]*write{first}, s.outputWrites, maxOutputWritesPerCommit))
		case <-ctx.Done():
		}
	}
}

// gather adds the writes that are waiting to a batch.
func gather(batch []*write, queue <-chan *write, limit int) []*write {
	for len(batch) < limit {
		select {
		case w := <-queue:
			batch = append(batch, w)
		default:
			return batch
		}
	}
	return batch
}

func (s *Store) commit(batch []*write) {
	db := s.engine.write
	if s.Shared() { // the database is across a network
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		db = db.WithContext(ctx)
	}
	err := db.Transaction(func(db *gorm.DB) error { return s.apply(db, batch) })
	for _, w := range batch {
		if w.err == nil {
			s.watchers.wake(w.topics) // even after an error, since only the commit's answer may have been lost
		}
		if w.err == nil && err != nil {
			w.err = fmt.Errorf("write to the database: %w", err)
		}
		close(w.done)
	}
}

func (s *Store) apply(db *gorm.DB, batch []*write) (err error) {
	if s.Shared() { // this row's lock keeps every other server's writes out
		var now Time
		err = db.Raw("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint FROM (SELECT FROM counters WHERE stream = 0 FOR UPDATE) AS locked").Row().Scan(&now)
		if err != nil {
			return err
		}
		s.skew.Store(int64(now - TimeOf(time.Now())))
	}
	run := (*write).runIsolated
	if len(batch) == 1 {
		run = (*write).run
	}
	for _, w := range batch {
		if err := run(w, db); err != nil {
			return err
		}
	}
	if !s.Shared() {
		return nil
	}
	return s.notify(db, batch)
}

func (w *write) run(db *gorm.DB) (err error) {
	tx := &Tx{Reader: Reader{db: db}, Now: w.store.Now(), change: w.change, audience: w.store.audience.Load()}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic in a write: %v\n%s", p, debug.Stack())
		}
		w.topics = tx.topics
		w.err = err
	}()
	if err := w.apply(tx); err != nil {
		return err
	}
	return tx.recordChange()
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
