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
	ID     int64
	Ref    *string
	Size   int64
	UsedAt Time // when it was last uploaded
}

type blobChunk struct {
	BlobID int64
	Number int
	Data   []byte
}

const blobChunkBytes = 1 << 20

// PutBlob stores content under its hash, once however often it is put. Each
// chunk is a write of its own, so a large or slow upload holds up no other.
func (s *Store) PutBlob(ctx context.Context, content io.Reader) (spec.Blob, error) {
	var row blob
	err := s.Write(ctx, func(tx *Tx) error {
		row.UsedAt = tx.Now
		return tx.db.Create(&row).Error
	})
	if err != nil {
		return spec.Blob{}, err
	}
	stored, err := s.putChunks(ctx, row.ID, content)
	return stored, errors.Join(err, s.Write(context.WithoutCancel(ctx), func(tx *Tx) error {
		if err != nil {
			return tx.discardBlobs("id = ?", row.ID)
		}
		first := tx.db.Model(&blob{}).Where("ref = ?", stored.Ref).Update("used_at", tx.Now)
		if first.Error != nil || first.RowsAffected > 0 {
			return errors.Join(first.Error, tx.discardBlobs("id = ?", row.ID)) // ours is a second copy
		}
		return tx.db.Model(&row).Updates(blob{Ref: &stored.Ref, Size: stored.Size, UsedAt: tx.Now}).Error
	}))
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
