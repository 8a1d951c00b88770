package store

import "ringside/wire"

// Asks is what users have requested of an attempt.
type Asks struct {
	wire.Asks
	// ProfileUntil is when the server stops waiting for the profile's traces.
	ProfileUntil Time `json:"profile_until,omitempty"`
}

// SaveAsks stores what has been requested of an attempt, and tells the nodes that work on it.
func (tx *Tx) SaveAsks(attempt *Attempt) error {
	if err := tx.db.Select("asks").Updates(attempt).Error; err != nil {
		return err
	}
	return tx.wakeActiveNodes(attempt.ID)
}
