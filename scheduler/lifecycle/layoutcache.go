package lifecycle

import (
	"sync"

	"ringside/store"
	"ringside/wire"
)

// layoutCache keeps the latest large layout, which each node of its attempt asks for at about the same time.
type layoutCache struct {
	mu        sync.Mutex
	attemptID string
	layout    *wire.Layout
}

func (c *layoutCache) get(r store.Reader, attempt *store.Attempt, nodes int) (*wire.Layout, error) {
	const large = 32
	if nodes < large {
		return r.Layout(attempt.ID)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attemptID != attempt.ID {
		layout, err := r.Layout(attempt.ID)
		if err != nil {
			return nil, err
		}
		c.attemptID = attempt.ID
		c.layout = layout
	}
	return c.layout, nil
}
