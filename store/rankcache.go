package store

import (
	"fmt"
	"sync"

	"ringside/spec"
)

// minCachedRanks is the number of ranks from which reading them all for each request is too slow.
const minCachedRanks = 1024

// rankCache keeps the ranks of the large attempt that was read last. Writes do not use it, since they may be rolled back.
type rankCache struct {
	mu      sync.Mutex
	version string
	ranks   []spec.Rank // shared, and never changed
}

func (c *rankCache) get(r Reader, attemptID string, count int) ([]spec.Rank, error) {
	if c == nil || count < minCachedRanks {
		return r.describeRanks(attemptID, count)
	}
	version, err := r.ranksVersion(attemptID)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if version == c.version {
		return c.ranks, nil
	}
	ranks, err := r.describeRanks(attemptID, count)
	if err != nil {
		return nil, err
	}
	c.version = version
	c.ranks = ranks
	return ranks, nil
}

// ranksVersion changes whenever one of an attempt's ranks does. A rank changes only
// when its state moves on, so it is enough to count the ranks in each state.
func (r Reader) ranksVersion(attemptID string) (string, error) {
	version := attemptID
	var state string
	var count int
	query := r.db.Raw("SELECT state, COUNT(*) FROM processes WHERE attempt_id = ? GROUP BY state ORDER BY state", attemptID)
	err := each(query, []any{&state, &count}, func() error {
		version += fmt.Sprint(" ", state, count)
		return nil
	})
	return version, err
}
