package store

import (
	"fmt"

	"ringside/spec"
)

// Webhook is a user's webhook, and how its deliveries have fared.
type Webhook struct {
	UserName string `gorm:"primaryKey"`
	// Sealed is its URL and its signing secret, encrypted.
	Sealed []byte
	Origin string
	// Events is the types that it gets. Empty means all.
	Events                []string `gorm:"serializer:json"`
	UpdatedAt             Time     `gorm:"autoUpdateTime:false"`
	DeliveredAt, FailedAt *Time
	Failure               string
	Dropped               int
}

// Describe is the webhook as the API shows it, less the length of its queue.
func (w *Webhook) Describe() spec.Webhook {
	described := spec.Webhook{
		Origin: w.Origin, Events: w.Events, UpdatedAt: w.UpdatedAt.Time(), Dropped: w.Dropped,
		DeliveredAt: optionalTime(w.DeliveredAt), FailedAt: optionalTime(w.FailedAt), Failure: w.Failure,
	}
	described.Failing = w.FailedAt != nil && (w.DeliveredAt == nil || *w.DeliveredAt < *w.FailedAt)
	if len(w.Events) == 0 {
		described.Events = spec.UserEvents()
	}
	return described
}

// Webhook reads a user's webhook.
func (r Reader) Webhook(user string) (*Webhook, error) {
	return one[Webhook](r.db.Where("user_name = ?", user), "a webhook of %s", user)
}

// SaveWebhook stores a webhook, in place of any that its user has.
func (tx *Tx) SaveWebhook(w *Webhook) error {
	return tx.upsert(w)
}

// DeleteWebhook deletes a user's webhook, and the events that wait for it.
func (tx *Tx) DeleteWebhook(user string) error {
	deleted := tx.db.Where("user_name = ?", user).Delete(&Webhook{})
	if deleted.Error != nil {
		return deleted.Error
	}
	if deleted.RowsAffected == 0 {
		return fmt.Errorf("a webhook of %s %w", user, ErrNotFound)
	}
	return tx.db.Where("receiver = ?", user).Delete(&Event{}).Error
}
