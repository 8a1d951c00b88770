// Package store keeps Ringside's state in SQLite or PostgreSQL. It is the only
// package that knows SQL, and it makes no decisions.
//
// Reads go through [Store.View], which sees one snapshot. Writes go through
// [Store.Write], which runs them one at a time, so a write may read, decide and
// write without further locking.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"gorm.io/gorm"

	"ringside/store/objects"
)

// ErrNotFound is wrapped by every error that means that a thing does not exist.
var ErrNotFound = errors.New("does not exist")

// ErrConflict is wrapped by the error for a change that the present state does not allow.
var ErrConflict = errors.New("nothing was changed")

// Store is an open database.
type Store struct {
	engine       engine
	writes       chan *write
	outputWrites chan *write // used only on SQLite
	stop         context.CancelFunc
	stopped      chan struct{}
	listening    sync.WaitGroup
	watchers     watchers
	ranks        rankCache

	name     string       // among the servers on the database
	skew     atomic.Int64 // of the database's clock from ours, as a Time
	ahead    atomic.Int64 // by [Store.Skip], as a Time
	audience atomic.Pointer[Audience]

	objects      objects.Store // nil if bulk bytes go into the database
	warn         func(message string, args ...any)
	checkedOwner atomic.Value // the folder that this server has seen in its object store
	spareChunks  *semaphore.Weighted
	segmentCache *segmentCache
	stampedAt    atomic.Int64 // a Time
}

// Open opens the database at a postgres:// URL or, for anything else, the
// SQLite file at that path, and brings its schema up to date.
func Open(ctx context.Context, location string) (*Store, error) {
	open := openSQLite
	if IsPostgres(location) {
		open = openPostgres
	}
	engine, err := open(ctx, location)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Store{engine: engine, writes: make(chan *write), outputWrites: make(chan *write), stop: stop, stopped: make(chan struct{}), name: rand.Text()}
	s.spareChunks = semaphore.NewWeighted(maxSpareChunks)
	s.segmentCache, _ = lru.New[segmentPlace, []byte](cachedSegments) // it fails only for a size of 0
	if s.Shared() {
		s.listening.Go(func() { s.listen(ctx, engine.postgres) })
	}
	go s.commitWrites(ctx)
	return s, nil
}

// Close lets the current writes finish, and closes the database.
func (s *Store) Close() error {
	s.stop()
	<-s.stopped
	s.listening.Wait()
	return s.engine.close()
}

// Shared reports whether other servers may use the database too.
func (s *Store) Shared() bool { return s.engine.postgres != nil }

// Now is the time by the database's clock, which all its servers go by.
func (s *Store) Now() Time { return TimeOf(time.Now()) + Time(s.skew.Load()+s.ahead.Load()) }

// Skip moves [Store.Now] on, so that a test need not wait for days.
func (s *Store) Skip(d time.Duration) { s.ahead.Add(d.Microseconds()) }

// Ping checks that the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.reader(ctx).Cursor(ClusterStream)
	return err
}

// Reader reads the database. It is valid only within the call that was given it.
type Reader struct {
	db    *gorm.DB
	ranks *rankCache // nil in a write
}

// reader reads outside any snapshot, which suits a single query.
func (s *Store) reader(ctx context.Context) Reader { return Reader{db: s.readPool(ctx)} }

type browsingKey struct{}

// Browsing marks the context of a user's request, whose reads may be slow. They end with it, and take
// connections of their own, so that scheduling, workers and the health check never wait behind them.
func Browsing(ctx context.Context) context.Context {
	return context.WithValue(ctx, browsingKey{}, true)
}

func (s *Store) readPool(ctx context.Context) *gorm.DB {
	switch {
	case ctx.Value(browsingKey{}) != nil:
		return s.engine.browse.WithContext(ctx)
	case s.Shared():
		return s.engine.read.WithContext(ctx)
	default: // these reads are short, and on SQLite one that can be cancelled costs two goroutines a query
		return s.engine.read.WithContext(context.WithoutCancel(ctx))
	}
}

// View calls read with a snapshot of the database.
func (s *Store) View(ctx context.Context, read func(Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.readPool(ctx).Transaction(
		func(db *gorm.DB) error { return read(Reader{db, &s.ranks}) }, s.engine.snapshot)
}

// Get is [Store.View] for a read that has a result.
func Get[T any](ctx context.Context, s *Store, read func(Reader) (T, error)) (T, error) {
	var result T
	err := s.View(ctx, func(r Reader) (err error) {
		result, err = read(r)
		return err
	})
	return result, err
}
