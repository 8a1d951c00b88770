package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"ringside/store"
)

const (
	retryAfter = time.Second
	// pollEvery finds the facts of a server that was killed between its commit and its notification.
	pollEvery = time.Second
)

// Run applies facts and judges attempts until ctx ends. Each attempt that is due
// has its own goroutine, so a slow one delays no other. The database says which
// are due, so a new leader carries on where the last one stopped.
func (m *Manager) Run(ctx context.Context) {
	changed, stop := m.Store.Watch(store.LifecycleTopic)
	defer stop()
	var workers sync.WaitGroup
	defer workers.Wait()

	busy := map[string]bool{}
	finished := make(chan string)
	for ctx.Err() == nil {
		// After an error nothing is due until the next poll. The election logs that the database is away.
		due, _ := store.Get(ctx, m.Store, store.Reader.AttemptsDue)
		for _, attemptID := range due {
			if busy[attemptID] {
				continue
			}
			busy[attemptID] = true
			workers.Go(func() {
				m.work(ctx, attemptID)
				select {
				case finished <- attemptID:
				case <-ctx.Done():
				}
			})
		}
		select {
		case attemptID := <-finished:
			delete(busy, attemptID)
		case <-changed:
		case <-m.Clock.After(pollEvery):
		case <-ctx.Done():
		}
	}
}

// work takes an attempt one step on, and pauses if that fails. Run calls it again for as long as the attempt is due.
func (m *Manager) work(ctx context.Context, attemptID string) {
	err := m.step(ctx, attemptID)
	if err == nil || errors.Is(err, errStale) || ctx.Err() != nil {
		return
	}
	m.Log.Warn("cannot move an attempt on, and will try again", "attempt", attemptID, "error", err)
	select {
	case <-m.Clock.After(retryAfter):
	case <-ctx.Done():
	}
}

// step applies some of an attempt's facts. If none is left and the attempt awaits its verdict, it judges it.
func (m *Manager) step(ctx context.Context, attemptID string) error {
	pending, err := store.Get(ctx, m.Store, func(r store.Reader) (bool, error) { return hasPendingFacts(r, attemptID) })
	if err != nil {
		return err
	}
	if pending {
		return m.skippingBadFacts(ctx, func() error {
			return m.lead(ctx, func(tx *store.Tx) error { return m.applyFacts(tx, attemptID) })
		})
	}
	err = recovering(func() error { return m.judgeAndEnd(ctx, attemptID) })
	if err == nil || mayPass(err) {
		return err
	}
	m.Log.Error("cannot judge an attempt, so it fails", "attempt", attemptID, "error", err)
	return m.failUnjudged(ctx, attemptID)
}
