package store

import (
	"fmt"
	"sync"

	"ringside/spec"
)

// cachedFrom is the number of ranks from which reading them all takes too long for each request.
const cachedFrom = 1024

// rankCache keeps the ranks of the large attempt that was read last. Writes do not use it, since they may be rolled back.
type rankCache struct {
	mu      sync.Mutex
	version string
	ranks   []spec.Rank // shared, and never changed
}

func (c *rankCache) get(r Reader, attemptID string, count int) ([]spec.Rank, error) {
	if c == nil || count < cachedFrom {
		return r.describeRanks(attemptID, count)
	}
	// A rank changes only as its state moves on, so the states' counts tell one moment from another.
	version, state, processes := attemptID, "", 0
	err := each(r.db.Raw("SELECT state, COUNT(*) FROM processes WHERE attempt_id = ? GROUP BY state ORDER BY state", attemptID), []any{&state, &processes}, func() error {
		version += fmt.Sprint(" ", state, processes)
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && version != c.version {
		if c.ranks, err = r.describeRanks(attemptID, count); err != nil {
			version = ""
		}
		c.version = version
	}
	return c.ranks, err
}
