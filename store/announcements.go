package store

import (
	"errors"
	"time"
)

// announcement counts the times that a subject has come up.
type announcement struct {
	Subject   string `gorm:"primaryKey"`
	Times     int
	ExpiresAt Time
}

// CountAnnouncement returns how often a subject has come up, this time included. The count starts again a period after its first time.
func (tx *Tx) CountAnnouncement(subject string, period time.Duration) (int, error) {
	if err := tx.db.Where("expires_at <= ?", tx.Now).Delete(&announcement{}).Error; err != nil {
		return 0, err
	}
	counted, err := one[announcement](tx.db.Where("subject = ?", subject), "the subject")
	if errors.Is(err, ErrNotFound) {
		counted = &announcement{Subject: subject, ExpiresAt: tx.Now.Add(period)}
	} else if err != nil {
		return 0, err
	}
	counted.Times++
	return counted.Times, tx.upsert(counted)
}

// ForgetAnnouncement starts a subject's count again.
func (tx *Tx) ForgetAnnouncement(subject string) error {
	return tx.db.Where("subject = ?", subject).Delete(&announcement{}).Error
}
