package store

import (
	"context"
	"iter"
	"slices"
	"strings"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/wire"
)

// LogChunk is a stretch of one rank's output.
type LogChunk struct {
	RunID     int64
	Seq       int64
	Attempt   int
	Rank      int
	FirstByte int64
	Data      []byte
}

const (
	maxLogChunkBytes = 64 << 10
	logPageChunks    = 64
)

// Describe is the chunk as the API shows it.
func (c LogChunk) Describe() spec.LogChunk {
	return spec.LogChunk{Attempt: c.Attempt, Rank: c.Rank, Offset: c.FirstByte, Size: len(c.Data),
		Text: strings.ToValidUTF8(string(c.Data), "\uFFFD")}
}

// LogFilter selects part of a run's log.
type LogFilter struct {
	RunID   int64
	Attempt int   // 0 for all attempts, in the order of their sequence numbers
	Rank    *int  // nil for all but exec sessions
	After   int64 // the last cursor to leave out; a follower's read must cost only what comes after it
	Until   int64 // the last cursor to include
}

// query selects the chunks, and names the column that orders them by an index.
func (f LogFilter) query(r Reader) (query *gorm.DB, order string) {
	query = r.db.Where("run_id = ? AND seq > ? AND seq <= ?", f.RunID, f.After, f.Until)
	if f.Attempt != 0 {
		query = query.Where("attempt = ?", f.Attempt)
	}
	if f.Rank == nil {
		return query.Where("rank >= 0"), "seq"
	}
	if f.Attempt == 0 {
		return query.Where("rank = ?", *f.Rank), "seq"
	}
	return query.Where("rank = ?", *f.Rank), "first_byte"
}

// Log yields a log's chunks in order. It holds no connection between pages, so
// the caller may be slow.
func (s *Store) Log(ctx context.Context, f LogFilter) iter.Seq2[LogChunk, error] {
	return logChunks(func() Reader { return s.reader(ctx) }, f)
}

func logChunks(reader func() Reader, f LogFilter) iter.Seq2[LogChunk, error] {
	return func(yield func(LogChunk, error) bool) {
		for after := int64(-1); ; {
			query, order := f.query(reader())
			page, err := all[LogChunk](query.Where(order+" > ?", after).Order(order).Limit(logPageChunks))
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			for _, chunk := range page {
				if !yield(chunk, nil) {
					return
				}
				if after = chunk.Seq; order != "seq" {
					after = chunk.FirstByte
				}
			}
			if len(page) < logPageChunks {
				return
			}
		}
	}
}

// LogFrom reads some chunks of one rank's log, from the first that starts at or after offset.
func (r Reader) LogFrom(f LogFilter, offset int64) ([]LogChunk, error) {
	const chunks = 16
	query, order := f.query(r)
	return all[LogChunk](query.Where("first_byte >= ?", offset).Order(order).Limit(chunks))
}

// LogTail is [Reader.LogTail] outside any snapshot.
func (s *Store) LogTail(ctx context.Context, f LogFilter, maxBytes int) (chunks []LogChunk, more bool, err error) {
	return s.reader(ctx).LogTail(f, maxBytes)
}

// LogTail reads a log's last chunks, oldest first, until they hold maxBytes. It
// reports whether any come before them.
func (r Reader) LogTail(f LogFilter, maxBytes int) (chunks []LogChunk, more bool, err error) {
	for size := 0; ; {
		query, order := f.query(r)
		page, err := all[LogChunk](query.Order(order + " DESC").Limit(logPageChunks))
		if err != nil {
			return nil, false, err
		}
		for _, chunk := range page {
			if more = size >= maxBytes; more {
				break
			}
			chunks, size, f.Until = append(chunks, chunk), size+len(chunk.Data), chunk.Seq-1
		}
		if more || len(page) < logPageChunks {
			slices.Reverse(chunks)
			return chunks, more, nil
		}
	}
}

// AppendLog stores a rank's output, which starts at offset. Once the rank's log
// is past its quota, the oldest chunks behind its head are dropped.
func (tx *Tx) AppendLog(runID int64, attempt, rank int, offset int64, data []byte) error {
	var chunks []LogChunk
	for len(data) > 0 {
		size := len(data)
		if size > maxLogChunkBytes {
			size = wire.WholeCharacters(data[:maxLogChunkBytes])
		}
		chunks = append(chunks, LogChunk{RunID: runID, Attempt: attempt, Rank: rank, FirstByte: offset, Data: data[:size]})
		offset, data = offset+int64(size), data[size:]
	}
	first, err := tx.claim(runID, len(chunks))
	if err != nil {
		return err
	}
	for i := range chunks {
		chunks[i].Seq = first + int64(i)
	}
	if err := insert(tx, chunks); err != nil || offset <= wire.LogHeadBytes+wire.LogTailBytes {
		return err
	}
	return tx.db.Where("run_id = ? AND attempt = ? AND rank = ? AND first_byte BETWEEN ? AND ?",
		runID, attempt, rank, wire.LogHeadBytes, offset-wire.LogTailBytes-maxLogChunkBytes).Delete(&LogChunk{}).Error
}
