package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strconv"

	"golang.org/x/sync/errgroup"

	"ringside/spec"
)

// blobChunk is a part of a blob that has no folder in the object store.
type blobChunk struct {
	BlobID int64
	Number int
	Data   []byte
}

const (
	blobChunkBytes = 1 << 20
	// chunksInFlight is how many chunks of one blob may be on their way to or from the object store, to hide its latency.
	chunksInFlight = 8
	// maxSpareChunks bounds the memory that this takes, over all transfers. Beyond it, they move one chunk at a time.
	maxSpareChunks = 64
)

func (b *blob) chunkKey(number int) string { return b.Folder + strconv.Itoa(number) }

func (b *blob) chunks() int { return int((b.Size + blobChunkBytes - 1) / blobChunkBytes) }

func (s *Store) putChunks(ctx context.Context, row *blob, content io.Reader) (spec.Blob, error) {
	puts, putsCtx := errgroup.WithContext(ctx)
	puts.SetLimit(chunksInFlight)
	stored, err := splitChunks(content, func(number int, data []byte) error {
		if err := putsCtx.Err(); err != nil {
			return err
		}
		if row.Folder == "" || !s.spareChunks.TryAcquire(1) {
			return s.putChunk(putsCtx, row, number, data)
		}
		puts.Go(func() error {
			defer s.spareChunks.Release(1)
			return s.putChunk(putsCtx, row, number, data)
		})
		return nil
	})
	if err := puts.Wait(); err != nil {
		return spec.Blob{}, err
	}
	return stored, err
}

// splitChunks passes content to put in chunks, and describes the whole.
func splitChunks(content io.Reader, put func(number int, data []byte) error) (spec.Blob, error) {
	hash := sha256.New()
	var size int64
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
		if err := put(number, data); err != nil {
			return spec.Blob{}, err
		}
	}
}

func (s *Store) putChunk(ctx context.Context, row *blob, number int, data []byte) error {
	if row.Folder == "" {
		return s.WriteOutput(ctx, 0, func(tx *Tx) error { return tx.db.Create(&blobChunk{row.ID, number, data}).Error })
	}
	if err := s.objects.Put(ctx, row.chunkKey(number), data); err != nil {
		return objectsAway(ctx, err)
	}
	return nil
}

func (s *Store) readChunk(ctx context.Context, row *blob, number int) ([]byte, error) {
	if row.Folder != "" {
		return s.ReadObject(ctx, row.chunkKey(number), 0, min(blobChunkBytes, row.Size-int64(number)*blobChunkBytes))
	}
	chunk, err := one[blobChunk](s.reader(ctx).db.Where("blob_id = ? AND number = ?", row.ID, number), "chunk %d of the blob", number)
	if err != nil {
		return nil, err
	}
	return chunk.Data, nil
}

// OpenBlob returns a reader of a blob's content, for one goroutine. End ctx to release what it has read ahead.
func (s *Store) OpenBlob(ctx context.Context, ref string) (*io.SectionReader, error) {
	row, err := s.reader(ctx).blob(ref)
	if err != nil {
		return nil, err
	}
	reader := &blobReader{ctx: ctx, store: s, row: row, ahead: map[int]<-chan chunkResult{}}
	// An outage must show now, while a download can still be answered with an error.
	if row.Folder != "" && row.Size > 0 {
		if err := reader.load(0); err != nil {
			return nil, err
		}
	}
	return io.NewSectionReader(reader, 0, row.Size), nil
}

type blobReader struct {
	ctx   context.Context
	store *Store
	row   *blob

	number int    // of the chunk in data
	data   []byte // nil before the first read
	ahead  map[int]<-chan chunkResult
}

type chunkResult struct {
	data []byte
	err  error
}

func (b *blobReader) ReadAt(p []byte, offset int64) (int, error) {
	read := 0
	for read < len(p) {
		at := offset + int64(read)
		if err := b.load(int(at / blobChunkBytes)); err != nil {
			return read, err
		}
		within := int(at % blobChunkBytes)
		if within >= len(b.data) {
			return read, io.ErrUnexpectedEOF
		}
		read += copy(p[read:], b.data[within:])
	}
	return read, nil
}

// load makes a chunk the current one.
func (b *blobReader) load(number int) error {
	if b.data != nil && b.number == number {
		return nil
	}
	if isSequential := number == b.number+1; isSequential && b.row.Folder != "" {
		b.readAhead(number + 1)
	}
	data, err := b.fetch(number)
	if err != nil {
		return err
	}
	b.number = number
	b.data = data
	return nil
}

func (b *blobReader) fetch(number int) ([]byte, error) {
	pending, started := b.ahead[number]
	if !started {
		return b.store.readChunk(b.ctx, b.row, number)
	}
	delete(b.ahead, number)
	select {
	case result := <-pending:
		return result.data, result.err
	case <-b.ctx.Done():
		return nil, b.ctx.Err()
	}
}

// readAhead starts to fetch the chunks from first on. Each counts as a spare chunk until it is taken.
func (b *blobReader) readAhead(first int) {
	for number := first; number < min(first+chunksInFlight-1, b.row.chunks()); number++ {
		if b.ahead[number] != nil {
			continue
		}
		if !b.store.spareChunks.TryAcquire(1) {
			return
		}
		pending := make(chan chunkResult)
		b.ahead[number] = pending
		go func() {
			defer b.store.spareChunks.Release(1)
			data, err := b.store.readChunk(b.ctx, b.row, number)
			select {
			case pending <- chunkResult{data, err}:
			case <-b.ctx.Done():
			}
		}()
	}
}
