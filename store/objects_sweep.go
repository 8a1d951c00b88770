package store

import (
	"context"
	"crypto/rand"
	"errors"
	"time"
)

// objectDiscard orders the deletion of an object or, if Name ends in a slash, of a folder.
// Nothing else is ever deleted: that the database does not know an object proves nothing.
type objectDiscard struct {
	Name  string
	DueAt Time
}

const (
	// readerGrace is how long a discarded object stays for those who have already read its key.
	readerGrace = time.Minute
	// latePutGrace is when a folder is deleted again, in case a put was under way the first time.
	latePutGrace = 10 * time.Minute
	// stampEvery is how old a copy of the database must be for it to be recognised as one.
	stampEvery = time.Minute
	// holdLife is how long a backup that has crashed delays deletions.
	holdLife = 10 * time.Minute
)

// DiscardObject has an object deleted some time after this write is committed. It does not need the control lock.
func (tx *Tx) DiscardObject(key string) error { return tx.discardAfter(key, readerGrace) }

func (tx *Tx) discardFolder(folder string) error {
	if err := tx.discardAfter(folder, 0); err != nil {
		return err
	}
	return tx.discardAfter(folder, latePutGrace)
}

func (tx *Tx) discardAfter(name string, delay time.Duration) error {
	return tx.insertIfAbsent(&objectDiscard{name, tx.Now.Add(delay)})
}

// discardRunObjects also covers the objects whose commit never happened.
func (tx *Tx) discardRunObjects(runID int64) error {
	record, err := tx.objectStore()
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return tx.discardFolder(runFolder(record.Owner, runID))
}

// SweepObjects deletes the discarded objects that are due, and keeps the stamp fresh. Only the leader calls it.
func (s *Store) SweepObjects(ctx context.Context) error {
	if !s.HasObjects() {
		return nil
	}
	for {
		due, err := Get(ctx, s, func(r Reader) ([]objectDiscard, error) { return r.dueDiscards(s.Now()) })
		if err != nil {
			return err
		}
		if len(due) == 0 && s.Now() < Time(s.stampedAt.Load()).Add(stampEvery) {
			return nil
		}
		if err := s.sweep(ctx, due); err != nil {
			return err
		}
	}
}

// dueDiscards lists none while a backup is under way. A backup that begins after
// this snapshot does not name what it lists.
func (r Reader) dueDiscards(now Time) ([]objectDiscard, error) {
	const most = 500
	held, err := exists(r.db.Model(&objectHold{}).Where("expires_at > ?", now))
	if held || err != nil {
		return nil, err
	}
	return all[objectDiscard](r.db.Where("due_at <= ?", now).Order("due_at").Limit(most))
}

func (s *Store) sweep(ctx context.Context, due []objectDiscard) error {
	record, err := s.reader(ctx).objectStore()
	if err != nil {
		return err
	}
	found, err := s.readStamp(ctx, record.Owner)
	if err != nil {
		return err
	}
	owned, err := s.restamp(ctx, record, found)
	if err != nil {
		return err
	}
	s.stampedAt.Store(int64(s.Now()))
	if !owned || len(due) == 0 {
		return nil
	}

	var keys []string
	for _, discard := range due {
		if ownerOf(discard.Name) == record.Owner {
			keys = append(keys, discard.Name)
		}
	}
	if err := s.objects.Delete(ctx, keys); err != nil {
		return objectsAway(ctx, err)
	}
	return s.Write(ctx, func(tx *Tx) error {
		for _, discard := range due {
			if err := tx.db.Exec("DELETE FROM object_discards WHERE due_at = ? AND name = ?", discard.DueAt, discard.Name).Error; err != nil {
				return err
			}
		}
		return nil
	})
}

// objectHold keeps every object from deletion while a backup reads them.
type objectHold struct {
	ID        string `gorm:"primaryKey"`
	ExpiresAt Time
}

// holdingObjects calls work, during which no server deletes an object that the database still names.
func (s *Store) holdingObjects(ctx context.Context, work func() error) error {
	id := rand.Text()
	renew := func(tx *Tx) error { return tx.db.Save(&objectHold{id, tx.Now.Add(holdLife)}).Error }
	if err := s.Write(ctx, renew); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- work() }()
	ticks := time.Tick(holdLife / 10)
	for {
		select {
		case <-ticks:
			_ = s.Write(ctx, renew) // if the hold lapses and an object goes, work fails and says so
		case err := <-done:
			release := func(tx *Tx) error {
				return tx.db.Where("id = ? OR expires_at < ?", id, tx.Now).Delete(&objectHold{}).Error
			}
			_ = s.Write(context.WithoutCancel(ctx), release) // otherwise it expires
			return err
		}
	}
}
