// Package collectivetest lets tests run several ranks in one process.
package collectivetest

import (
	"bytes"
	"context"
	"strings"
	"sync"
)

// Rendezvous is a [ringside/rank/collective.Rendezvous] in memory, for all the
// ranks of a test to share. The zero value is empty and ready.
type Rendezvous struct {
	mu      sync.Mutex
	values  map[string][]byte
	changed chan struct{} // closed by the next Put; nil while nobody waits
}

// Put stores a copy of value.
func (r *Rendezvous) Put(_ context.Context, key string, value []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil {
		r.values = map[string][]byte{}
	}
	r.values[key] = bytes.Clone(value)
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
	return nil
}

// Await returns the keys that start with prefix, once there are count of them.
func (r *Rendezvous) Await(ctx context.Context, prefix string, count int) (map[string][]byte, error) {
	for {
		found, changed := r.list(prefix)
		if len(found) >= count {
			return found, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *Rendezvous) list(prefix string) (found map[string][]byte, changed <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found = map[string][]byte{}
	for key, value := range r.values {
		if strings.HasPrefix(key, prefix) {
			found[key] = bytes.Clone(value)
		}
	}
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	return found, r.changed
}
