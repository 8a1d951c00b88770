// Package live answers users' questions about the inside of a run: its ranks' times, their stacks and their profiles.
// Questions go to the nodes and answers come back through the database, so any server can take them.
package live

import (
	"context"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"ringside/internal/cputime"
	"ringside/store"
	"ringside/verdict/ranks"
)

const (
	cachedAttempts = 32
	// pollEvery is how often a request that waits looks again. It is also the least time for which a view is kept.
	pollEvery = 100 * time.Millisecond
	// restFactor is how many times longer a view is kept than it took to read.
	restFactor = 20
)

// UnavailableError says why a run cannot answer a question in its present state.
type UnavailableError string

func (e UnavailableError) Error() string { return string(e) }

func unavailable(format string, args ...any) error {
	return UnavailableError(fmt.Sprintf(format, args...))
}

// Ranks reads attempts' summaries. Requests about one attempt share their reads.
type Ranks struct {
	store *store.Store
	views *lru.Cache[viewKey, *cachedView]
	// patience is how long a request waits for the nodes.
	patience time.Duration
}

// New returns a reader of the store's summaries.
func New(s *store.Store) *Ranks {
	views, _ := lru.New[viewKey, *cachedView](cachedAttempts) // It fails only for a size below 1.
	return &Ranks{store: s, views: views, patience: 8 * time.Second}
}

// view is an attempt's summaries at one moment. Requests share it, and do not change it.
type view struct {
	summaries store.Summaries
	snapshot  ranks.Snapshot
	// times are worked out when they are first needed.
	times func() (encodedTimes, error)
}

// viewKey keeps a view from before an attempt's end from being taken for its last.
type viewKey struct {
	attemptID string
	ended     bool
}

type cachedView struct {
	mu      sync.Mutex
	view    *view
	expires time.Time
}

func (l *Ranks) view(ctx context.Context, attempt *store.Attempt) (*view, error) {
	key := viewKey{attempt.ID, attempt.EndedAt != nil}
	cached, known := l.views.Get(key)
	if !known {
		cached = &cachedView{}
		if earlier, raced, _ := l.views.PeekOrAdd(key, cached); raced {
			cached = earlier
		}
	}
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if time.Now().Before(cached.expires) {
		return cached.view, nil
	}
	var fresh *view
	var err error
	cost := cputime.Of(func() { fresh, err = l.readView(ctx, key) })
	if err != nil {
		return nil, fmt.Errorf("read summaries: %w", err)
	}
	cached.view = fresh
	cached.expires = time.Now().Add(max(pollEvery, restFactor*cost))
	return fresh, nil
}

func (l *Ranks) readView(ctx context.Context, key viewKey) (*view, error) {
	summaries, err := store.Get(ctx, l.store, func(r store.Reader) (store.Summaries, error) {
		return r.Summaries(key.attemptID, l.store.Now().Time())
	})
	if err != nil {
		return nil, err
	}
	return newView(summaries, key.ended), nil
}

func newView(summaries store.Summaries, final bool) *view {
	v := &view{summaries: summaries, snapshot: summaries.Snapshot()}
	v.snapshot.Final = final
	v.times = sync.OnceValues(func() (encodedTimes, error) { return encodeTimes(v.snapshot) })
	return v
}

// await returns the first view that is enough, or the latest after the wait or the attempt's end. It keeps attempt current.
func (l *Ranks) await(ctx context.Context, attempt *store.Attempt, wait time.Duration, enough func(*view) bool) (*view, error) {
	for until := time.Now().Add(wait); ; {
		v, err := l.view(ctx, attempt)
		if err != nil {
			return nil, err
		}
		if enough(v) || attempt.EndedAt != nil || !time.Now().Before(until) {
			return v, nil
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		current, err := store.Get(ctx, l.store, func(r store.Reader) (*store.Attempt, error) { return r.Attempt(attempt.ID) })
		if err != nil {
			return nil, err
		}
		*attempt = *current
	}
}

// probedAttempt reads a run's current attempt, or says why it has no probe to ask.
func (l *Ranks) probedAttempt(ctx context.Context, run *store.Run) (*store.Attempt, error) {
	switch {
	case run.Imported:
		return nil, unavailable("run %d was read from a saved log, so it has no ranks to look into", run.ID)
	case run.Spec.BuiltIn():
		return nil, unavailable("run %d is of kind %s, and only a command's Python processes have the probe", run.ID, run.Kind)
	case !run.Spec.Probed():
		return nil, unavailable("run %d has probe: false; submit it again without that", run.ID)
	case run.Attempt == 0:
		return nil, unavailable("run %d is %s, and has had no ranks", run.ID, run.State)
	}
	return store.Get(ctx, l.store, func(r store.Reader) (*store.Attempt, error) { return r.CurrentAttempt(run) })
}
