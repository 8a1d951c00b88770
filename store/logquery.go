package store

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"ringside/spec"
)

// LogQuery selects lines of a run's log.
type LogQuery struct {
	LogFilter
	// WorldRank keeps only the lines whose prefix names it. The chunks then make up
	// one text, whichever process they are from, and their offsets do not show gaps.
	WorldRank *int
	// Tail keeps only that many lines from the end. A rank's first chunk may then start anywhere.
	Tail *int
}

// ReadLog yields the chunks that a query selects, cut to its lines, in order.
func (s *Store) ReadLog(ctx context.Context, q LogQuery) iter.Seq2[LogChunk, error] {
	switch {
	case q.Tail != nil && *q.Tail == 0:
		return func(func(LogChunk, error) bool) {}
	case q.Tail != nil && q.WorldRank != nil:
		return s.lastWorldRankLines(ctx, q.LogFilter, *q.WorldRank, *q.Tail)
	case q.Tail != nil:
		return s.lastLines(ctx, q.LogFilter, *q.Tail)
	case q.WorldRank != nil:
		return s.worldRankLines(ctx, q.LogFilter, *q.WorldRank)
	default:
		return s.Log(ctx, q.LogFilter)
	}
}

// LogFrame is a chunk as a frame. worldRank is set if the chunk has been cut to that rank's lines.
func LogFrame(chunk LogChunk, worldRank *int) (spec.Frame, error) {
	f, err := newLogFrame(chunk, worldRank)
	return f.describe(), err
}

func newLogFrame(chunk LogChunk, worldRank *int) (frame, error) {
	described := chunk.Describe()
	described.WorldRank = worldRank
	return newFrame(chunk.RunID, chunk.Seq, spec.FrameLog, chunk.RunID, described)
}

// lastLines yields the lines that ended last, each from its start. A rank's open line counts as ended where it stops.
func (s *Store) lastLines(ctx context.Context, f LogFilter, lines int) iter.Seq2[LogChunk, error] {
	return func(yield func(LogChunk, error) bool) {
		cut, err := s.findCut(ctx, f, lines)
		if err != nil {
			yield(LogChunk{}, err)
			return
		}
		if len(cut.Data) > 0 && !yield(cut, nil) {
			return
		}
		f.After = cut.Seq
		started := map[int]bool{cut.Rank: true}
		for chunk, err := range s.Log(ctx, f) {
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			if cut.Seq != 0 && !started[chunk.Rank] {
				started[chunk.Rank] = true
				chunk, err = s.withLineStart(ctx, chunk)
			}
			if !yield(chunk, err) || err != nil {
				return
			}
		}
	}
}

// findCut finds the end of the line before a log's last lines, and returns what
// follows it in its chunk. The chunk is zero if the log has no more lines than those.
func (s *Store) findCut(ctx context.Context, f LogFilter, lines int) (LogChunk, error) {
	const firstReadBytes = 16 << 10
	seen := map[int]bool{}
	for chunk, err := range s.logBackwards(ctx, f, firstReadBytes) {
		if err != nil {
			return LogChunk{}, err
		}
		for end := len(chunk.Data); end > 0; end = bytes.LastIndexByte(chunk.Data[:end-1], '\n') + 1 {
			endsLine := chunk.Data[end-1] == '\n' || !seen[chunk.Rank]
			seen[chunk.Rank] = true
			if !endsLine {
				continue
			}
			if lines == 0 {
				chunk.FirstByte += int64(end)
				chunk.Data = chunk.Data[end:]
				return chunk, nil
			}
			lines--
		}
	}
	return LogChunk{}, nil
}

// withLineStart extends a chunk back to the start of its first line, unless that is very far back.
func (s *Store) withLineStart(ctx context.Context, chunk LogChunk) (LogChunk, error) {
	const maxAddedBytes = 64 << 10
	if chunk.FirstByte == 0 {
		return chunk, nil
	}
	added := 0
	for earlier, err := range s.logBackwards(ctx, chunk.before(), 1) {
		if err != nil {
			return LogChunk{}, err
		}
		if earlier.FirstByte+int64(len(earlier.Data)) != chunk.FirstByte {
			break
		}
		start := earlier.Data[bytes.LastIndexByte(earlier.Data, '\n')+1:]
		chunk.Data = slices.Concat(start, chunk.Data)
		chunk.FirstByte -= int64(len(start))
		added += len(start)
		if len(start) < len(earlier.Data) || added >= maxAddedBytes {
			break
		}
	}
	return chunk, nil
}

// before selects what the chunk's rank wrote before it.
func (c LogChunk) before() LogFilter {
	return LogFilter{RunID: c.RunID, Attempt: c.Attempt, Rank: &c.Rank, Until: c.Seq - 1}
}

// logBackwards yields a log's chunks, newest first. Its reads start at readBytes, and grow.
func (s *Store) logBackwards(ctx context.Context, f LogFilter, readBytes int) iter.Seq2[LogChunk, error] {
	const minLaterReadBytes, maxReadBytes = 4 << 10, 4 << 20
	return func(yield func(LogChunk, error) bool) {
		for {
			chunks, more, err := s.LogTail(ctx, f, readBytes)
			if err != nil {
				yield(LogChunk{}, err)
				return
			}
			for _, chunk := range slices.Backward(chunks) {
				if !yield(chunk, nil) {
					return
				}
			}
			if !more || len(chunks) == 0 {
				return
			}
			f.Until = chunks[0].Seq - 1
			readBytes = min(max(4*readBytes, minLaterReadBytes), maxReadBytes)
		}
	}
}
