package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"ringside/wire"
)

const (
	maxLogChunkBytes = 64 << 10
	// maxSegmentBytes bounds what is decompressed to read one chunk.
	maxSegmentBytes = 1 << 20
)

// Segments is an attempt's output, compressed and ready to commit.
type Segments struct {
	runID                     int64
	logs, values, probeValues []segment // FirstSeq and LastSeq count from 0 until they are committed
}

// PackSegments compresses output, and puts it in the object store if there is one. Each rank's
// pieces must be in order. This is the slow part of storing output, so it comes before the write.
func (s *Store) PackSegments(ctx context.Context, runID int64, attempt int, logs, values, probeValues []Piece) (*Segments, error) {
	packed := &Segments{runID: runID}
	var err error
	packed.logs, err = packGroups(segment{RunID: runID, Attempt: attempt, Kind: logSegment}, splitIntoChunks(logs))
	if err != nil {
		return nil, err
	}
	packed.values, err = packGroups(segment{RunID: runID, Attempt: attempt, Kind: valueSegment}, values)
	if err != nil {
		return nil, err
	}
	packed.probeValues, err = packGroups(segment{RunID: runID, Attempt: attempt, Kind: probeSegment}, probeValues)
	if err != nil {
		return nil, err
	}
	if !s.HasObjects() {
		return packed, nil
	}
	return packed, s.putSegments(ctx, packed)
}

func splitIntoChunks(pieces []Piece) []Piece {
	chunks := make([]Piece, 0, len(pieces))
	for _, piece := range pieces {
		for len(piece.Data) > maxLogChunkBytes {
			chunk := piece
			chunk.Data = piece.Data[:wire.WholeCharacters(piece.Data[:maxLogChunkBytes])]
			chunks = append(chunks, chunk)
			piece = Piece{Rank: piece.Rank, Offset: chunk.end(), Data: piece.Data[len(chunk.Data):]}
		}
		if len(piece.Data) > 0 {
			chunks = append(chunks, piece)
		}
	}
	return chunks
}

// isReserved reports whether a piece needs a segment of its rank's own. That holds for an exec session's output,
// which is read by offset, and for a log past its head, whose middle may have to be dropped.
func isReserved(piece Piece) bool { return piece.Rank < 0 || piece.Offset >= wire.LogHeadBytes }

// packGroups makes segments like the template: first those of each band, and then the reserved ones.
func packGroups(template segment, pieces []Piece) ([]segment, error) {
	byBand := map[int][]Piece{}
	byRank := map[int][]Piece{}
	for _, piece := range pieces {
		if isReserved(piece) {
			byRank[piece.Rank] = append(byRank[piece.Rank], piece)
		} else {
			byBand[bandOf(piece.Rank)] = append(byBand[bandOf(piece.Rank)], piece)
		}
	}
	var segments []segment
	for _, groups := range []map[int][]Piece{byBand, byRank} {
		for _, key := range slices.Sorted(maps.Keys(groups)) {
			for group := groups[key]; len(group) > 0; {
				seg, count, err := packSegment(template, group)
				if err != nil {
					return nil, err
				}
				segments = append(segments, seg)
				group = group[count:]
				template.FirstSeq += int64(count)
			}
		}
	}
	return segments, nil
}

// packSegment takes as many of the first pieces as fit, and says how many.
func packSegment(seg segment, pieces []Piece) (segment, int, error) {
	count := 0
	for count < len(pieces) && seg.Printed < maxSegmentBytes {
		seg.Printed += int64(len(pieces[count].Data))
		count++
	}
	pieces = pieces[:count]
	byRank := func(a, b Piece) int { return cmp.Compare(a.Rank, b.Rank) }
	seg.FirstRank = slices.MinFunc(pieces, byRank).Rank
	seg.LastRank = slices.MaxFunc(pieces, byRank).Rank
	present := bytes.Repeat([]byte{'0'}, seg.LastRank-seg.FirstRank+1)
	for _, piece := range pieces {
		present[piece.Rank-seg.FirstRank] = '1'
	}
	seg.Ranks = string(present)
	seg.Band = bandOf(seg.FirstRank)
	seg.LastSeq = seg.FirstSeq + int64(count) - 1
	if last := pieces[count-1]; isReserved(last) {
		seg.EndByte = last.end()
	}
	var err error
	seg.Data, err = wire.Pack(pieces)
	seg.Size = int64(len(seg.Data))
	return seg, count, err
}

// putSegments moves the segments' bytes to objects. Segments share an object only if a quota drops them together.
func (s *Store) putSegments(ctx context.Context, packed *Segments) error {
	const parallelPuts = 8
	var puts errgroup.Group
	puts.SetLimit(parallelPuts)
	put := func(segments []segment) {
		puts.Go(func() error { return s.putAsOneObject(ctx, segments) })
	}
	shared := 0
	for i, seg := range packed.logs {
		if seg.EndByte == 0 {
			shared++
		} else {
			put(packed.logs[i : i+1])
		}
	}
	put(packed.logs[:shared])
	put(packed.values)
	put(packed.probeValues)
	return puts.Wait()
}

func (s *Store) putAsOneObject(ctx context.Context, segments []segment) error {
	if len(segments) == 0 {
		return nil
	}
	var data []byte
	for i := range segments {
		segments[i].ObjectOffset = int64(len(data))
		data = append(data, segments[i].Data...)
	}
	key, err := s.PutObject(ctx, segments[0].RunID, data)
	if err != nil {
		return err
	}
	for i := range segments {
		segments[i].Object = key
		s.cacheSegment(&segments[i], segments[i].Data)
		segments[i].Data = nil
	}
	return nil
}

// AddLogs commits the packed logs, and drops what they push out of the quotas. runQuota is in printed bytes.
func (tx *Tx) AddLogs(packed *Segments, runQuota int64) error {
	if len(packed.logs) == 0 {
		return nil
	}
	chunks := packed.logs[len(packed.logs)-1].LastSeq + 1
	first, err := tx.claim(packed.runID, int(chunks))
	if err != nil {
		return err
	}
	rows := slices.Clone(packed.logs)
	for i := range rows {
		rows[i].FirstSeq += first
		rows[i].LastSeq += first
	}
	if err := tx.insertSegments(rows); err != nil {
		return err
	}
	_, err = tx.applyQuotas(rows, runQuota)
	return err
}

// AddValues commits the packed values, and reports whether the quota, in bytes of JSON, has dropped any of the run's.
// Values are no frames, so they take no numbers from the run's stream.
func (tx *Tx) AddValues(packed *Segments, runQuota int64) (dropped bool, err error) {
	return tx.addValues(packed.values, runQuota)
}

// AddProbeValues is [Tx.AddValues] for the probe's, which have a quota to themselves.
func (tx *Tx) AddProbeValues(packed *Segments, runQuota int64) (dropped bool, err error) {
	return tx.addValues(packed.probeValues, runQuota)
}

func (tx *Tx) addValues(segments []segment, runQuota int64) (dropped bool, err error) {
	if len(segments) == 0 {
		return false, nil
	}
	var cursor, last int64
	err = tx.db.Raw("SELECT seq, COALESCE((SELECT MAX(first_seq) FROM segments WHERE run_id = ? AND kind = ?), 0) FROM counters WHERE stream = ?",
		segments[0].RunID, segments[0].Kind, segments[0].RunID).Row().Scan(&cursor, &last)
	if err != nil {
		return false, err
	}
	rows := slices.Clone(segments)
	for i := range rows {
		rows[i].FirstSeq = last + 1 + int64(i)
		rows[i].LastSeq = cursor
	}
	if err := tx.insertSegments(rows); err != nil {
		return false, err
	}
	return tx.applyQuotas(rows, runQuota)
}

// Abandon deletes the objects of segments whose write failed with cause, unless that write may have been committed.
// Any that it cannot delete go with their run.
func (s *Store) Abandon(ctx context.Context, packed *Segments, cause error) {
	rolledBack := IsFull(cause) || errors.Is(cause, ErrConflict) || errors.Is(cause, ErrNotFound)
	if !s.HasObjects() || !rolledBack {
		return
	}
	var keys []string
	for _, seg := range slices.Concat(packed.logs, packed.values, packed.probeValues) {
		keys = append(keys, seg.Object)
	}
	_ = s.objects.Delete(ctx, slices.Compact(keys))
}

func (tx *Tx) insertSegments(segments []segment) error {
	rows := make([][]any, len(segments))
	for i, s := range segments {
		rows[i] = []any{s.RunID, int(s.Kind), s.FirstSeq, s.LastSeq, s.Attempt, s.Band, s.FirstRank, s.LastRank, s.Ranks,
			s.EndByte, s.Printed, s.Size, s.Object, s.ObjectOffset, bytesValue(s.Data)}
	}
	_, err := tx.insertRows(`segments (run_id, kind, first_seq, last_seq, attempt, band, first_rank, last_rank, ranks,
		end_byte, printed, size, object, object_offset, data)`, rows, "")
	return err
}
