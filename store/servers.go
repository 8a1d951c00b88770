package store

import (
	"context"
	"errors"
)

// Server is one of the servers on this database. It counts as alive until its lease expires.
type Server struct {
	ID        string `gorm:"primaryKey"`
	Leads     bool
	HeardAt   Time // when it last heard from any worker
	ExpiresAt Time
	// Address is the URL at which the others reach it. Certificate is the SHA-256 of the one that it serves, or empty.
	Address, Certificate string
}

// ErrDeposed is the error of a write that only the leader may make.
var ErrDeposed = errors.New("this server no longer leads")

// Servers lists them all, alive or not.
func (r Reader) Servers() ([]Server, error) { return all[Server](r.db.Order("id")) }

// SaveServer stores a server, new or changed. An index lets only one lead.
func (tx *Tx) SaveServer(s Server) error {
	return tx.upsert(&s)
}

// DeleteServer forgets a server, and marks its nodes as disconnected.
func (tx *Tx) DeleteServer(id string) error {
	var names []string
	err := tx.db.Raw(`UPDATE nodes SET connected = ?, last_seen = COALESCE((SELECT heard_at FROM servers WHERE id = server AND heard_at > last_seen), last_seen)
		WHERE connected AND server = ? RETURNING name`, false, id).Scan(&names).Error
	if err != nil {
		return err
	}
	if err := tx.db.Where("id = ?", id).Delete(&Server{}).Error; err != nil {
		return err
	}
	tx.Wake(QueueTopic)
	return tx.publishNodes(names...)
}

// WriteAsLeader is a write that commits only while the given server leads.
func (s *Store) WriteAsLeader(ctx context.Context, server string, apply func(*Tx) error) error {
	return s.Write(ctx, func(tx *Tx) error {
		if err := tx.CheckLeader(server); err != nil {
			return err
		}
		return apply(tx)
	})
}

// CheckLeader fails unless a server leads. Writes run one at a time, so no other can take over before this one commits.
func (tx *Tx) CheckLeader(id string) error {
	leads, err := exists(tx.db.Model(&Server{}).Where("id = ? AND leads", id))
	if err != nil {
		return err
	}
	if !leads {
		return ErrDeposed
	}
	return nil
}
