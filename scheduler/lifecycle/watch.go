package lifecycle

import (
	"context"
	"errors"
	"time"

	"ringside/internal/cputime"
	"ringside/store"
)

const (
	watchEvery = time.Second
	// closeWatchEvery takes its place while a hang is about to outlast its hang_timeout.
	closeWatchEvery = 200 * time.Millisecond
	// restFactor is how many times longer the watch rests than it works.
	restFactor = 10
)

// WatchRanks judges the summaries of running attempts until ctx ends.
func (m *Manager) WatchRanks(ctx context.Context) {
	w := watcher{manager: m}
	for {
		w.round(ctx)
		select {
		case <-m.Clock.After(w.pause()):
		case <-ctx.Done():
			return
		}
	}
}

// watcher decides when each attempt is judged.
type watcher struct {
	manager  *Manager
	attempts map[string]*watched
}

// pause is the time between two rounds.
func (w *watcher) pause() time.Duration {
	for _, attempt := range w.attempts {
		if attempt.nearTimeout {
			return closeWatchEvery
		}
	}
	return watchEvery
}

// round judges the attempts that are due.
func (w *watcher) round(ctx context.Context) {
	m := w.manager
	ids, err := store.Get(ctx, m.Store, store.Reader.SummarisedAttempts)
	if err != nil {
		return // The election logs that the database is away.
	}
	total := w.follow(ids)
	for _, id := range ids {
		attempt := w.attempts[id]
		if attempt.due.After(m.Clock.Now()) {
			continue
		}
		attempt.cost = cputime.Of(func() {
			err = recovering(func() error { return attempt.look(ctx, m) })
		})
		attempt.due = m.Clock.Now().Add(restAfter(attempt.cost, total, len(ids)))
		if err != nil && !mayPass(err) && !errors.Is(err, store.ErrNotFound) && !attempt.complained {
			attempt.complained = true
			m.Log.Error("cannot judge an attempt's summaries", "attempt", id, "error", err)
		}
	}
}

// follow makes these the watched attempts, and returns what it last cost to judge them all.
func (w *watcher) follow(ids []string) (total time.Duration) {
	known := w.attempts
	w.attempts = make(map[string]*watched, len(ids))
	for _, id := range ids {
		attempt := known[id]
		if attempt == nil {
			attempt = &watched{id: id}
		}
		w.attempts[id] = attempt
		total += attempt.cost
	}
	return total
}

// restAfter is how long an attempt is left alone. One that costs less than the average does not pay for the larger ones.
func restAfter(cost, total time.Duration, attempts int) time.Duration {
	return restFactor * min(max(total, cost), cost*time.Duration(attempts))
}
