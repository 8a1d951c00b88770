// Package rendezvous is the key-value space, scoped to an attempt, in which ranks find each other.
package rendezvous

import (
	"context"
	"time"

	"ringside/store"
)

// Put sets a key of a live attempt.
func Put(ctx context.Context, s *store.Store, attemptID, key string, value []byte) error {
	return s.Write(ctx, func(tx *store.Tx) error {
		if _, err := tx.LiveAttempt(attemptID); err != nil {
			return err
		}
		return tx.PutKey(attemptID, key, value)
	})
}

// Await returns the keys that start with prefix, once there are count of them
// or the wait is over.
func Await(ctx context.Context, s *store.Store, attemptID, prefix string, count int, wait time.Duration) (map[string][]byte, error) {
	changed, stop := s.Watch(store.RendezvousTopic(attemptID))
	defer stop()
	over := time.After(wait)
	for {
		values, err := store.Get(ctx, s, func(r store.Reader) (map[string][]byte, error) {
			if _, err := r.LiveAttempt(attemptID); err != nil {
				return nil, err
			}
			if have, err := r.CountKeys(attemptID, prefix); have < count || err != nil {
				return nil, err
			}
			return r.Keys(attemptID, prefix)
		})
		if values != nil || err != nil {
			return values, err
		}
		select {
		case <-changed:
		case <-over:
			count = 0 // the next read returns whatever is there
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
