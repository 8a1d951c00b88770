package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm/clause"

	"ringside/store/objects"
)

// A database writes and deletes only in its own folder of the object store, which has a random name.
// So clusters that are given one location cannot harm each other.
//
// A copy of a database has the same folder's name, and must not delete what the original still needs.
// To tell them apart, the leader keeps changing a stamp, first in the database and then in the folder.
// A database that finds a stamp that it did not write takes a new folder, and only reads the old one.

// objectStore is the database's record of the object store that it uses.
type objectStore struct {
	ID       int `gorm:"primaryKey;autoIncrement:false"`
	Location string
	Owner    string
	Stamp    stamp `gorm:"embedded"`
	Origin   origin
}

type stamp struct {
	Serial int64  `json:"serial"`
	Token  string `json:"token"`
}

// origin says how a database came by its record.
type origin string

const (
	originOwn     origin = "own"     // it has written the stamp
	originCopied  origin = "copied"  // it is a backup, and the folder is another database's
	originAdopted origin = "adopted" // it is a backup that was told to take the folder over
)

// isCopy reports whether the folder, which has the given stamp, belongs to another database.
func (o *objectStore) isCopy(found stamp) bool {
	if o.Origin != originOwn {
		return o.Origin == originCopied
	}
	return found.Serial >= o.Stamp.Serial && found != o.Stamp
}

func ownerOf(key string) string {
	owner, _, _ := strings.Cut(key, "/")
	return owner
}

func (r Reader) objectStore() (*objectStore, error) {
	return one[objectStore](r.db, "the record of an object store")
}

// namesObjects reports whether any of the database's bytes are in an object store.
func (r Reader) namesObjects() (bool, error) {
	found, err := exists(r.db.Model(&blob{}).Where("folder <> '' AND ref IS NOT NULL"))
	if found || err != nil {
		return found, err
	}
	return exists(r.db.Table("segments").Where("object <> ''"))
}

// ObjectsConfig says where bulk bytes go.
type ObjectsConfig struct {
	// Store is nil to keep them in the database.
	Store objects.Store
	// Lost accepts a Store that lacks the objects that the database names.
	Lost bool
	// Warn is told what an operator should know. It takes a message and attributes, as slog does.
	Warn func(message string, args ...any)
}

// UseObjects sets the object store, before any other use of s. It refuses one that would hide stored bytes.
func (s *Store) UseObjects(ctx context.Context, config ObjectsConfig) error {
	s.objects = config.Store
	s.warn = config.Warn
	for {
		// Each conflict means that another server got through, so this ends.
		if err := s.checkObjects(ctx, config.Lost); !errors.Is(err, errRecordChanged) {
			return err
		}
	}
}

func (s *Store) checkObjects(ctx context.Context, lost bool) error {
	record, err := s.reader(ctx).objectStore()
	if errors.Is(err, ErrNotFound) {
		if !s.HasObjects() {
			return nil
		}
		return s.takeNewFolder(ctx, nil)
	}
	if err != nil {
		return err
	}
	if !s.HasObjects() {
		return s.refuseIfObjectsAreNamed(ctx, fmt.Errorf("this database keeps logs and files in %s; pass that as --objects. "+
			"To stop using it, make a backup and restore that into a new database", record.Location))
	}

	moved := record.Location != s.objects.String()
	found, err := s.readStamp(ctx, record.Owner)
	switch {
	case errors.Is(err, errNoStamp):
		if !lost {
			refusal := fmt.Errorf("%s does not have this database's objects, which were in the folder %s of %s; "+
				"mount or copy that whole folder, or correct --objects. If they are gone for good, add --objects-lost",
				s.objects, record.Owner, record.Location)
			if err := s.refuseIfObjectsAreNamed(ctx, refusal); err != nil {
				return err
			}
		}
		return s.takeNewFolder(ctx, record)
	case errors.Is(err, ErrObjectsAway) && !moved && record.Origin == originOwn:
		s.warn("starting without the object store; output waits on the nodes until it is back", "error", err)
		return nil
	case err != nil:
		return err
	case moved && !lost && found.Serial < record.Stamp.Serial-1: // a crash can leave the stamp one behind
		return fmt.Errorf("%s was copied from %s before the server last ran, and may lack objects; "+
			"copy it again with the server stopped. If the original is gone for good, add --objects-lost", s.objects, record.Location)
	}
	_, err = s.restamp(ctx, record, found)
	return err
}

func (s *Store) refuseIfObjectsAreNamed(ctx context.Context, refusal error) error {
	named, err := s.reader(ctx).namesObjects()
	if named {
		return refusal
	}
	return err
}

// takeNewFolder replaces the record old, which may be nil. The stamp is written first, so that a record always has one.
func (s *Store) takeNewFolder(ctx context.Context, old *objectStore) error {
	// A stamp that looks foreign is usually one that another server wrote after old was read.
	if err := s.reader(ctx).checkRecord(old); err != nil {
		return err
	}
	record := objectStore{
		ID:       1,
		Location: s.objects.String(),
		Owner:    time.Now().UTC().Format("20060102-") + strings.ToLower(rand.Text()[:12]),
		Stamp:    stamp{Serial: 1, Token: rand.Text()},
		Origin:   originOwn,
	}
	if err := s.objects.Prepare(ctx, record.Owner); err != nil {
		return objectsAway(ctx, err)
	}
	if err := s.writeStamp(ctx, &record); err != nil {
		return err
	}
	return s.replaceRecord(ctx, old, &record)
}

// restamp proves that the folder, in which a stamp was found, is still this database's own.
// If it is not, restamp takes a new folder and returns false.
func (s *Store) restamp(ctx context.Context, record *objectStore, found stamp) (owned bool, err error) {
	if record.isCopy(found) {
		if err := s.takeNewFolder(ctx, record); err != nil {
			return false, err
		}
		s.warn("this database is a copy of another; it reads that one's objects, and will never delete them", "folder", record.Owner)
		return false, nil
	}
	next := *record
	next.Location = s.objects.String()
	next.Origin = originOwn
	// A stamp that is behind is only brought level, so that a copy cannot overtake its original unseen.
	if found == record.Stamp || record.Origin == originAdopted {
		next.Stamp = stamp{Serial: max(found.Serial, record.Stamp.Serial) + 1, Token: rand.Text()}
	}
	if err := s.replaceRecord(ctx, record, &next); err != nil {
		return false, err
	}
	return true, s.writeStamp(ctx, &next)
}

var errRecordChanged = fmt.Errorf("another server has just changed the record of the object store: %w", ErrConflict)

// checkRecord fails unless the record is still old, which is nil for none.
func (r Reader) checkRecord(old *objectStore) error {
	current, err := r.objectStore()
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if old == nil || *current != *old {
		return errRecordChanged
	}
	return nil
}

func (s *Store) replaceRecord(ctx context.Context, old, next *objectStore) error {
	return s.Write(ctx, func(tx *Tx) error {
		if err := tx.checkRecord(old); err != nil {
			return err
		}
		return tx.db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, UpdateAll: true}).Create(next).Error
	})
}

// TakeOverObjects lets a restored backup delete the objects that it names, as the database that it replaces did.
func (s *Store) TakeOverObjects(ctx context.Context) error {
	return s.Write(ctx, func(tx *Tx) error { return tx.db.Exec("UPDATE object_stores SET origin = ?", originAdopted).Error })
}

var errNoStamp = fmt.Errorf("%w: it does not have this database's folder", ErrObjectsAway)

func stampKey(owner string) string { return owner + "/stamp" }

func (s *Store) readStamp(ctx context.Context, owner string) (stamp, error) {
	const maxBytes = 1024
	text, err := s.objects.Read(ctx, stampKey(owner), 0, maxBytes)
	if errors.Is(err, objects.ErrMissing) {
		return stamp{}, fmt.Errorf("%w, %s, in %s", errNoStamp, owner, s.objects)
	}
	if err != nil {
		return stamp{}, objectsAway(ctx, err)
	}
	var found stamp
	if err := json.Unmarshal(text, &found); err != nil {
		return stamp{}, fmt.Errorf("%w with a readable %s", errNoStamp, stampKey(owner))
	}
	return found, nil
}

func (s *Store) writeStamp(ctx context.Context, record *objectStore) error {
	text, err := json.Marshal(record.Stamp)
	if err != nil {
		return err
	}
	if err := s.objects.Put(ctx, stampKey(record.Owner), text); err != nil {
		return objectsAway(ctx, err)
	}
	return nil
}

// objectOwner is the folder for new objects. It is read each time, since another server may have taken a new one.
func (s *Store) objectOwner(ctx context.Context) (string, error) {
	record, err := s.reader(ctx).objectStore()
	if err != nil {
		return "", err
	}
	if s.checkedOwner.Load() == record.Owner {
		return record.Owner, nil
	}
	// This server may have been given another location, or may have started during an outage.
	found, err := s.readStamp(ctx, record.Owner)
	if err != nil {
		return "", err
	}
	if record.isCopy(found) {
		if _, err := s.restamp(ctx, record, found); err != nil {
			return "", err
		}
		return s.objectOwner(ctx)
	}
	s.checkedOwner.Store(record.Owner)
	return record.Owner, nil
}
