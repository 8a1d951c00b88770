package store

import (
	"crypto/rand"
	"errors"
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
)

// ServerReceiver is the receiver of the events for the server's own webhook. Any other receiver is a user's name.
const ServerReceiver = ""

// Event is a webhook's message that has yet to be delivered.
type Event struct {
	ID       int64
	Receiver string
	Tries    int
	NextAt   Time
	// Aside lets its receiver's later events pass it until it is due.
	Aside bool
	Body  spec.Event `gorm:"serializer:json"`
}

// Audience is whom a store queues events for. The zero value is nobody.
type Audience struct {
	// ServerEvents is the types that the server's webhook gets.
	ServerEvents []string
	// Users says that users may have webhooks.
	Users bool
}

// KeepEvents turns [Tx.Announce] on. Call it before the first write that may announce.
func (s *Store) KeepEvents(audience Audience) { s.audience.Store(&audience) }

// KeepsEvents reports whether any webhook can exist.
func (tx *Tx) KeepsEvents() bool {
	return tx.audience != nil && (tx.audience.Users || len(tx.audience.ServerEvents) > 0)
}

// Announce queues an event for the server's webhook and, if it is about a run or a group, for that of its user.
func (tx *Tx) Announce(event spec.Event) error {
	if err := tx.AnnounceTo(ServerReceiver, event); err != nil {
		return err
	}
	user := ServerReceiver
	switch {
	case event.Run != nil:
		user = event.Run.User
	case event.Group != nil:
		user = event.Group.User
	}
	if user == ServerReceiver {
		return nil
	}
	return tx.AnnounceTo(user, event)
}

// AnnounceTo queues an event for one receiver, if that has a webhook which takes the event's type.
func (tx *Tx) AnnounceTo(receiver string, event spec.Event) error {
	wanted, err := tx.wants(receiver, event.Type)
	if err != nil || !wanted {
		return err
	}
	event.ID = rand.Text()
	event.At = tx.Now.Time()
	tx.Wake(EventTopic)
	return tx.db.Create(&Event{Receiver: receiver, Body: event, NextAt: tx.Now}).Error
}

func (tx *Tx) wants(receiver, eventType string) (bool, error) {
	switch {
	case tx.audience == nil:
		return false, nil
	case receiver == ServerReceiver:
		return slices.Contains(tx.audience.ServerEvents, eventType), nil
	case !tx.audience.Users:
		return false, nil
	}
	webhook, err := tx.Webhook(receiver)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return len(webhook.Events) == 0 || slices.Contains(webhook.Events, eventType), nil
}

// Backlog is how many events wait for one receiver.
type Backlog struct {
	Receiver string
	Events   int
}

// Backlogs lists the receivers that events wait for.
func (r Reader) Backlogs() ([]Backlog, error) {
	return all[Backlog](r.db.Model(&Event{}).Select("receiver, COUNT(*) AS events").Group("receiver"))
}

func (r Reader) eventsFor(receiver string) *gorm.DB {
	return r.db.Model(&Event{}).Where("receiver = ?", receiver)
}

// CountEvents counts the events that wait for a receiver.
func (r Reader) CountEvents(receiver string) (int, error) {
	var count int64
	err := r.eventsFor(receiver).Count(&count).Error
	return int(count), err
}

// NextEvent is a receiver's oldest event, less those that are set aside until later. It may not be due.
func (r Reader) NextEvent(receiver string, now Time) (*Event, error) {
	return one[Event](r.eventsFor(receiver).Where("NOT aside OR next_at <= ?", now).Order("id"), "an event")
}

// DelayEvent records a try that failed.
func (tx *Tx) DelayEvent(e *Event) error {
	return tx.db.Select("tries", "next_at", "aside").Updates(e).Error
}

// DeleteEvent forgets an event.
func (tx *Tx) DeleteEvent(e *Event) error { return tx.db.Delete(e).Error }

// TrimEvents deletes all but a receiver's newest events and any that holds them up, and returns how many it deleted.
func (tx *Tx) TrimEvents(receiver string, keep int) (int, error) {
	const trim = `DELETE FROM events WHERE receiver = ? AND (tries = 0 OR aside)
		AND id <= (SELECT id FROM events WHERE receiver = ? ORDER BY id DESC LIMIT 1 OFFSET ?)`
	deleted := tx.db.Exec(trim, receiver, receiver, keep)
	return int(deleted.RowsAffected), deleted.Error
}

// HastenEvents makes all of a receiver's events due now, as if they had not been tried.
func (tx *Tx) HastenEvents(receiver string) error {
	tx.Wake(EventTopic)
	return tx.db.Exec("UPDATE events SET tries = 0, next_at = ?, aside = ? WHERE receiver = ? AND tries > 0", tx.Now, false, receiver).Error
}
