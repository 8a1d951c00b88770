package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"ringside/spec"
)

type blob struct {
	ID   int64
	Ref  *string
	Size int64
	// UsedAt is when it was last uploaded for a future run. It is kept for [unusedBlobLife] after that.
	// It is 0 once the blob is discarded.
	UsedAt Time
	// Folder is where the object store has its chunks. It is empty if the database has them.
	Folder string
}

// neverOffered is the UsedAt of a blob that is kept only while something refers to it.
const neverOffered Time = 1

// PutBlob stores content for a future run. It is stored under its hash, and only once.
func (s *Store) PutBlob(ctx context.Context, content io.Reader) (stored spec.Blob, err error) {
	err = s.PutBlobFor(ctx, content, func(tx *Tx, b spec.Blob) error {
		stored = b
		return tx.renewBlob(b.Ref)
	})
	return stored, err
}

// PutBlobFor stores content, and calls use in the write that makes it a blob, so that nothing can discard
// it in between. Each chunk is a write of its own, so a large or slow upload holds up no other.
func (s *Store) PutBlobFor(ctx context.Context, content io.Reader, use func(*Tx, spec.Blob) error) error {
	row, err := s.beginBlob(ctx)
	if err != nil {
		return err
	}
	if err := s.fillBlob(ctx, row, content, use); err != nil {
		// If only a commit's answer was lost, the blob has its ref, and must stay.
		discard := func(tx *Tx) error { return tx.discardBlobs("id = ? AND ref IS NULL", row.ID) }
		return errors.Join(err, s.Write(context.WithoutCancel(ctx), discard))
	}
	return nil
}

// beginBlob records an upload before its first chunk, so that Tidy finds what a crash leaves behind.
func (s *Store) beginBlob(ctx context.Context) (*blob, error) {
	row := &blob{UsedAt: s.Now()}
	if s.HasObjects() {
		owner, err := s.objectOwner(ctx)
		if err != nil {
			return nil, err
		}
		row.Folder = owner + "/blobs/" + rand.Text() + "/"
	}
	err := s.WriteOutput(ctx, 0, func(tx *Tx) error { return tx.db.Create(row).Error })
	return row, err
}

func (s *Store) fillBlob(ctx context.Context, row *blob, content io.Reader, use func(*Tx, spec.Blob) error) error {
	stored, err := s.putChunks(ctx, row, content)
	if err != nil {
		return err
	}
	return s.Write(ctx, func(tx *Tx) error {
		if err := tx.nameBlob(row, stored); err != nil {
			return err
		}
		return use(tx, stored)
	})
}

// nameBlob gives an upload its reference, or discards one of two copies.
func (tx *Tx) nameBlob(upload *blob, stored spec.Blob) error {
	alive, err := exists(tx.db.Model(&blob{}).Where("id = ? AND used_at <> 0", upload.ID))
	if err != nil {
		return err
	}
	if !alive {
		return fmt.Errorf("the upload took over %s, and was given up: %w", unusedBlobLife, ErrConflict)
	}
	known, err := tx.blob(stored.Ref)
	if errors.Is(err, ErrNotFound) {
		return tx.db.Model(&blob{ID: upload.ID}).Updates(blob{Ref: &stored.Ref, Size: stored.Size, UsedAt: neverOffered}).Error
	}
	if err != nil {
		return err
	}
	// Objects that another database wrote may be lost, or be deleted by it, so a copy of our own replaces them.
	if known.Folder != "" && upload.Folder != "" && ownerOf(known.Folder) != ownerOf(upload.Folder) {
		return tx.replaceObjects(known, upload)
	}
	return tx.discardBlobs("id = ?", upload.ID)
}

func (tx *Tx) replaceObjects(known, upload *blob) error {
	if err := tx.db.Model(&blob{ID: known.ID}).Update("folder", upload.Folder).Error; err != nil {
		return err
	}
	return tx.db.Delete(&blob{ID: upload.ID}).Error
}

func (tx *Tx) renewBlob(ref string) error {
	return tx.db.Model(&blob{}).Where("ref = ?", oneLine(ref)).Update("used_at", tx.Now).Error
}

// RenewBlob keeps a blob for some hours at least, for a client that finds it here and so does not upload it.
func (s *Store) RenewBlob(ctx context.Context, ref string) error {
	row, err := s.reader(ctx).blob(ref)
	if err != nil || row.UsedAt > s.Now().Add(-unusedBlobLife/2) {
		return err
	}
	return s.Write(ctx, func(tx *Tx) error { return tx.renewBlob(ref) })
}

// BlobIsShownTo reports whether a blob is an artifact, which all may read, or an input of one of a user's own runs.
func (r Reader) BlobIsShownTo(user, ref string) (bool, error) {
	isArtifact, err := exists(r.db.Table("artifacts").Where("ref = ?", oneLine(ref)))
	if isArtifact || err != nil {
		return isArtifact, err
	}
	return exists(r.db.Table("run_inputs").Joins("JOIN runs ON id = run_id").Where("ref = ? AND user_name = ?", oneLine(ref), user))
}

func (r Reader) blob(ref string) (*blob, error) {
	return one[blob](r.db.Where("ref = ?", oneLine(ref)), "blob %.80q", ref)
}

// Blob describes a stored blob.
func (r Reader) Blob(ref string) (spec.Blob, error) {
	row, err := r.blob(ref)
	if err != nil {
		return spec.Blob{}, err
	}
	return spec.Blob{Ref: ref, Size: row.Size}, nil
}
