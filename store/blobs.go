package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"ringside/spec"
)

type blob struct {
	ID   int64
	Ref  *string
	Size int64
	// UsedAt is when it was last uploaded for a run still to come, from which it is kept for [unusedBlobLife].
	UsedAt Time
}

// neverOffered is the UsedAt of a blob that is kept only while something refers to it.
const neverOffered Time = 1

type blobChunk struct {
	BlobID int64
	Number int
	Data   []byte
}

const blobChunkBytes = 1 << 20

// PutBlob stores content for a run still to come. It is stored under its hash, once however often it is put.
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
	var row blob
	err := s.Write(ctx, func(tx *Tx) error {
		row.UsedAt = tx.Now
		return tx.db.Create(&row).Error
	})
	if err != nil {
		return err
	}
	stored, err := s.putChunks(ctx, row.ID, content)
	if err == nil {
		err = s.Write(ctx, func(tx *Tx) error {
			if err := tx.nameBlob(row.ID, stored); err != nil {
				return err
			}
			return use(tx, stored)
		})
	}
	if err == nil {
		return nil
	}
	// A commit whose answer was lost has named it all the same.
	return errors.Join(err, s.Write(context.WithoutCancel(ctx), func(tx *Tx) error { return tx.discardBlobs("id = ? AND ref IS NULL", row.ID) }))
}

// nameBlob gives an upload its reference, or discards it as a second copy.
func (tx *Tx) nameBlob(id int64, stored spec.Blob) error {
	known, err := exists(tx.db.Model(&blob{}).Where("ref = ?", stored.Ref))
	if err != nil {
		return err
	}
	if known {
		return tx.discardBlobs("id = ?", id)
	}
	return tx.db.Model(&blob{ID: id}).Updates(blob{Ref: &stored.Ref, Size: stored.Size, UsedAt: neverOffered}).Error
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

func (s *Store) putChunks(ctx context.Context, blobID int64, content io.Reader) (spec.Blob, error) {
	hash, size := sha256.New(), int64(0)
	for number := 0; ; number++ {
		data, err := io.ReadAll(io.LimitReader(content, blobChunkBytes))
		if err != nil {
			return spec.Blob{}, err
		}
		if len(data) == 0 {
			return spec.Blob{Ref: spec.BlobPrefix + hex.EncodeToString(hash.Sum(nil)), Size: size}, nil
		}
		hash.Write(data)
		size += int64(len(data))
		if err := s.Write(ctx, func(tx *Tx) error { return tx.db.Create(&blobChunk{blobID, number, data}).Error }); err != nil {
			return spec.Blob{}, err
		}
	}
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

// OpenBlob returns a reader of a blob's content, which holds one chunk at a time.
func (s *Store) OpenBlob(ctx context.Context, ref string) (*io.SectionReader, error) {
	r := s.reader(ctx)
	row, err := r.blob(ref)
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(&blobReader{db: r, id: row.ID}, 0, row.Size), nil
}

// blobReader serves one goroutine.
type blobReader struct {
	db    Reader
	id    int64
	chunk *blobChunk
}

func (b *blobReader) ReadAt(p []byte, offset int64) (int, error) {
	read := 0
	for read < len(p) {
		at := offset + int64(read)
		if number := int(at / blobChunkBytes); b.chunk == nil || b.chunk.Number != number {
			chunk, err := one[blobChunk](b.db.db.Where("blob_id = ? AND number = ?", b.id, number), "chunk %d of the blob", number)
			if err != nil {
				return read, err
			}
			b.chunk = chunk
		}
		within := int(at % blobChunkBytes)
		if within >= len(b.chunk.Data) {
			return read, io.ErrUnexpectedEOF
		}
		read += copy(p[read:], b.chunk.Data[within:])
	}
	return read, nil
}
