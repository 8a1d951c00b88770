package store

import (
	"context"
	"iter"
	"slices"
	"strings"

	"gorm.io/gorm"

	"ringside/spec"
)

// LogChunk is a stretch of one rank's output, and one frame of its run's stream.
// Logs from before segments have a row for each chunk, and those rows come first.
type LogChunk struct {
	RunID     int64
	Seq       int64
	Attempt   int
	Rank      int
	FirstByte int64
	Data      []byte
	// Gap says why bytes just before the chunk are missing, if any are.
	Gap string `gorm:"-"`
}

// Describe is the chunk as the API shows it.
func (c LogChunk) Describe() spec.LogChunk {
	described := c.Verbatim()
	described.Text = strings.ToValidUTF8(described.Text, "\uFFFD")
	return described
}

// Verbatim is [LogChunk.Describe] with the bytes as they were written, UTF-8 or not.
func (c LogChunk) Verbatim() spec.LogChunk {
	return spec.LogChunk{Attempt: c.Attempt, Rank: c.Rank, Offset: c.FirstByte, Size: len(c.Data), Gap: c.Gap, Text: string(c.Data)}
}

// LogFilter selects part of a run's log.
type LogFilter struct {
	RunID   int64
	Attempt int   // 0 for all attempts
	Rank    *int  // nil for all but exec sessions
	After   int64 // the last cursor to leave out
	Until   int64 // the last cursor to include

	fromByte int64 // for an exec session, the least offset at which a chunk starts
}

func (f LogFilter) selects(chunk LogChunk) bool {
	return chunk.Seq > f.After && chunk.Seq <= f.Until && chunk.FirstByte >= f.fromByte && (f.Rank == nil || chunk.Rank == *f.Rank)
}

// direction is the order of a read, as the SQL that sorts by a column and goes beyond a value of it.
type direction struct{ order, beyond string }

var (
	oldestFirst = direction{order: " ASC", beyond: " > ?"}
	newestFirst = direction{order: " DESC", beyond: " < ?"}
)

// Log yields a log's chunks in order. It holds no connection while the caller has a chunk, so the caller may be slow.
func (s *Store) Log(ctx context.Context, f LogFilter) iter.Seq2[LogChunk, error] {
	return s.logChunks(ctx, f, oldestFirst)
}

// LogFrom reads some chunks of an exec session's output, from the first that starts at or after offset.
func (s *Store) LogFrom(ctx context.Context, f LogFilter, offset int64) ([]LogChunk, error) {
	const enough = 16
	f.fromByte = offset
	var chunks []LogChunk
	for chunk, err := range s.Log(ctx, f) {
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
		if len(chunks) == enough {
			break
		}
	}
	return chunks, nil
}

// LogTail reads a log's last chunks, oldest first, until they hold maxBytes. It
// reports whether any come before them.
func (s *Store) LogTail(ctx context.Context, f LogFilter, maxBytes int) (chunks []LogChunk, more bool, err error) {
	size := 0
	for chunk, err := range s.logChunks(ctx, f, newestFirst) {
		if err != nil {
			return nil, false, err
		}
		if size >= maxBytes {
			more = true
			break
		}
		chunks = append(chunks, chunk)
		size += len(chunk.Data)
	}
	slices.Reverse(chunks)
	return chunks, more, nil
}

func (s *Store) logChunks(ctx context.Context, f LogFilter, way direction) iter.Seq2[LogChunk, error] {
	sources := []iter.Seq2[LogChunk, error]{s.chunkRows(ctx, f, way), s.segmentChunks(ctx, f, way)}
	if way == newestFirst {
		slices.Reverse(sources)
	}
	return func(yield func(LogChunk, error) bool) {
		for _, source := range sources {
			for chunk, err := range source {
				if err != nil {
					yield(LogChunk{}, err)
					return
				}
				if !yield(chunk, nil) {
					return
				}
			}
		}
	}
}

// chunkRows yields the chunks that were stored before segments.
func (s *Store) chunkRows(ctx context.Context, f LogFilter, way direction) iter.Seq2[LogChunk, error] {
	// One rank's rows have an index by offset, which pays off unless the read starts at a cursor.
	byOffset := f.Rank != nil && f.Attempt != 0 && f.After == 0
	rows := paged(func(last *LogChunk) *gorm.DB {
		query := s.reader(ctx).db.Where("run_id = ? AND seq > ? AND seq <= ? AND first_byte >= ?", f.RunID, f.After, f.Until, f.fromByte)
		if f.Attempt != 0 {
			query = query.Where("attempt = ?", f.Attempt)
		}
		if f.Rank == nil {
			query = query.Where("rank >= 0")
		} else {
			query = query.Where("rank = ?", *f.Rank)
		}
		switch {
		case last != nil && byOffset:
			query = query.Where("first_byte"+way.beyond, last.FirstByte)
		case last != nil:
			query = query.Where("seq"+way.beyond, last.Seq)
		}
		if byOffset {
			return query.Order("first_byte" + way.order)
		}
		return query.Order("seq" + way.order)
	})
	return func(yield func(LogChunk, error) bool) {
		for chunk, err := range rows {
			chunk.Gap = explainGap(chunk, 0)
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// logSegmentRow has a segment with how far its run's quota had cut when it was read.
type logSegmentRow struct {
	Segment segment `gorm:"embedded"`
	CutSeq  int64
}

func (s *Store) segmentChunks(ctx context.Context, f LogFilter, way direction) iter.Seq2[LogChunk, error] {
	rows := paged(func(last *logSegmentRow) *gorm.DB { return f.segments(s.reader(ctx), way, last) })
	rows = fetched(ctx, s, rows, func(row *logSegmentRow) *segment { return &row.Segment })
	return func(yield func(LogChunk, error) bool) {
		for row, err := range rows {
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			chunks, err := s.chunksOf(ctx, row, f)
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			if way == newestFirst {
				slices.Reverse(chunks)
			}
			for _, chunk := range chunks {
				if !yield(chunk, nil) {
					return
				}
			}
		}
	}
}

// segments selects the page of the filter's segments that follows last. Each query has one
// bound on either side of first_seq, since SQLite would use only one of several.
func (f LogFilter) segments(r Reader, way direction, last *logSegmentRow) *gorm.DB {
	query := r.segmentsOf(f.RunID, logSegment, f.Rank).
		Select("segments.*, COALESCE((SELECT cut_seq FROM segment_usage WHERE run_id = ? AND kind = ?), 0) AS cut_seq", f.RunID, logSegment).
		Where("last_seq > ?", f.After).Order("first_seq" + way.order)
	if f.Attempt != 0 {
		query = query.Where("attempt = ?", f.Attempt)
	}
	if last != nil && way == oldestFirst {
		return query.Where("first_seq > ? AND first_seq <= ?", last.Segment.FirstSeq, f.Until)
	}
	if f.fromByte > 0 {
		first := r.db.Table("segments").Select("first_seq").Order("end_byte").Limit(1).
			Where("run_id = ? AND attempt = ? AND first_rank = ? AND end_byte > ? AND end_byte > 0", f.RunID, f.Attempt, *f.Rank, f.fromByte)
		return query.Where("first_seq >= (?) AND first_seq <= ?", first, f.Until)
	}
	until := f.Until
	if last != nil {
		until = last.Segment.FirstSeq - 1
	}
	// The cursor may lie within a segment, which then starts before it.
	return query.Where("first_seq >= COALESCE((SELECT MAX(first_seq) FROM segments WHERE run_id = ? AND kind = ? AND first_seq <= ?), 0) AND first_seq <= ?",
		f.RunID, logSegment, f.After, until)
}

func (s *Store) chunksOf(ctx context.Context, row logSegmentRow, f LogFilter) ([]LogChunk, error) {
	seg := row.Segment
	pieces, err := s.pieces(ctx, seg)
	if err != nil {
		return nil, err
	}
	var chunks []LogChunk
	for i, piece := range pieces {
		chunk := LogChunk{RunID: seg.RunID, Seq: seg.FirstSeq + int64(i), Attempt: seg.Attempt,
			Rank: piece.Rank, FirstByte: piece.Offset, Data: piece.Data, Gap: piece.Gap}
		if f.selects(chunk) {
			chunk.Gap = explainGap(chunk, row.CutSeq)
			chunks = append(chunks, chunk)
		}
	}
	return chunks, nil
}

// AppendLog stores pieces of a log in a write of their own, as when a saved log is imported.
func (s *Store) AppendLog(ctx context.Context, runID int64, attempt int, pieces ...Piece) error {
	packed, err := s.PackSegments(ctx, runID, attempt, pieces, nil, nil)
	if err != nil {
		return err
	}
	return s.WriteOutput(ctx, runID, func(tx *Tx) error { return tx.AddLogs(packed, DefaultRunLogQuota) })
}
