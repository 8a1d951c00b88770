package store

import (
	"crypto/rand"

	"ringside/spec"
)

// Event is a webhook's message that has yet to be delivered.
type Event struct {
	ID     int64
	Tries  int
	NextAt Time
	Body   spec.Event `gorm:"serializer:json"`
}

// KeepEvents turns [Tx.Announce] on. Call it before the first write that may announce.
func (s *Store) KeepEvents() { s.keepsEvents.Store(true) }

// Announce queues an event for the webhook, if there is one.
func (tx *Tx) Announce(event spec.Event) error {
	if !tx.keepsEvents {
		return nil
	}
	event.ID = rand.Text()
	event.At = tx.Now.Time()
	tx.Wake(EventTopic)
	return tx.db.Create(&Event{Body: event, NextAt: tx.Now}).Error
}

// NextEvent is the one that is due first.
func (r Reader) NextEvent() (*Event, error) { return one[Event](r.db.Order("next_at, id"), "an event") }

// DelayEvent records a try that failed.
func (tx *Tx) DelayEvent(e *Event) error { return tx.db.Select("tries", "next_at").Updates(e).Error }

// DeleteEvent forgets an event.
func (tx *Tx) DeleteEvent(e *Event) error { return tx.db.Delete(e).Error }
