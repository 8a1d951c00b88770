package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"ringside/store/objects"
)

// The object store holds, in the folder of the database that wrote them:
//
//	OWNER/runs/RUN/DAY/RANDOM   a run's log segments
//	OWNER/blobs/RANDOM/NUMBER   a blob's chunks
//	OWNER/stamp                 see objects_owner.go
//
// An object is written before the commit that names it, and is never changed.

// ErrObjectsAway is wrapped by every error that means that the object store cannot be used just now.
var ErrObjectsAway = errors.New("the object store is unavailable")

// ErrObjectMissing is wrapped by the error for an object that the database names and the object store lacks.
var ErrObjectMissing = errors.New("is missing from the object store")

// HasObjects reports whether new bulk bytes go to an object store, and not into the database.
func (s *Store) HasObjects() bool { return s.objects != nil }

// PutObject durably stores bytes of a run under a new key. Call it outside any transaction, before the
// commit that names the key. If that commit never happens, the object is deleted with the run.
func (s *Store) PutObject(ctx context.Context, runID int64, data []byte) (key string, err error) {
	owner, err := s.objectOwner(ctx)
	if err != nil {
		return "", err
	}
	// The day keeps a long run from putting millions of files in one directory.
	key = runFolder(owner, runID) + time.Now().UTC().Format("20060102/") + rand.Text()
	if err := s.objects.Put(ctx, key, data); err != nil {
		return "", objectsAway(ctx, err)
	}
	return key, nil
}

func runFolder(owner string, runID int64) string { return fmt.Sprintf("%s/runs/%d/", owner, runID) }

// ReadObject reads exactly size bytes of an object, from offset on.
func (s *Store) ReadObject(ctx context.Context, key string, offset, size int64) ([]byte, error) {
	if !s.HasObjects() {
		return nil, fmt.Errorf("%w: another server uses one, and this one was started without --objects", ErrObjectsAway)
	}
	if size == 0 {
		return []byte{}, nil
	}
	data, err := s.objects.Read(ctx, key, offset, size)
	if err != nil && !errors.Is(err, objects.ErrMissing) {
		return nil, objectsAway(ctx, err)
	}
	if int64(len(data)) == size {
		return data, nil
	}
	// If the stamp is gone too, then the whole store is away, like a folder that is not mounted.
	record, err := s.reader(ctx).objectStore()
	if err != nil {
		return nil, err
	}
	if _, err := s.readStamp(ctx, record.Owner); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("all or part of %s %w %s", key, ErrObjectMissing, s.objects)
}

// objectsAway keeps only the text of the cause, so that a network error is not taken for the database's.
func objectsAway(ctx context.Context, cause error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", ErrObjectsAway, cause.Error())
}
