package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"ringside/spec"
)

const (
	// A page ends once it holds pageFrames frames or pageBytes bytes.
	pageFrames = 512
	pageBytes  = 4 << 20

	// A read covers a span of sequence numbers, which grows while few of them are wanted.
	minSpan = 64
	maxSpan = 1 << 30
	// maxMetricsSpan is lower, because all the metrics of a span are read at once.
	maxMetricsSpan = 8192
)

// FrameFilter selects frames of a stream. The zero value selects all.
type FrameFilter struct {
	// Types is empty for all but run_change and group. With run_change, changes come as they
	// are stored. With only run, each is turned into the whole run.
	Types []spec.FrameType

	// These apply to log frames only.
	Attempt   int  // 0 for all
	Rank      *int // nil for all
	WorldRank *int // as in [LogQuery]

	// UntilEnd asks for [Page.Ended].
	UntilEnd bool
}

func (f FrameFilter) wants(kind spec.FrameType) bool {
	if len(f.Types) == 0 {
		return kind != spec.FrameRunChange && kind != spec.FrameGroup
	}
	return slices.Contains(f.Types, kind)
}

// Page is a stretch of a stream.
type Page struct {
	Frames []spec.Frame
	Cursor int64 // where the page ends, which may be beyond its last frame
	More   bool  // whether the stream goes on beyond it
	Ended  bool  // whether the run has ended, and the stream with this page
}

// FrameReader reads a stream page by page. It is for one goroutine.
type FrameReader struct {
	store  *Store
	stream int64
	filter FrameFilter
	span   int64

	// What follows is as of cursor, and is loaded again after a read from anywhere else.
	cursor       int64
	run          *spec.RunBuilder
	worldRankLog *worldRankLog
}

// Frames returns a reader of those frames of a stream that the filter selects.
func (s *Store) Frames(stream int64, filter FrameFilter) *FrameReader {
	return &FrameReader{store: s, stream: stream, filter: filter, span: minSpan}
}

// draft holds every selected frame with a number in (after, through].
type draft struct {
	after, through int64
	last           int64 // the stream's cursor
	runEnded       bool
	frames         []frame
	chunks         []LogChunk
}

// Read reads the page that follows a cursor. A page may be empty and still have more behind it.
func (fr *FrameReader) Read(ctx context.Context, after int64) (Page, error) {
	if after != fr.cursor {
		fr.run = nil
		fr.worldRankLog = nil
	}
	fr.cursor = NoCursor // until the read has succeeded

	d := &draft{after: after}
	if err := fr.store.View(ctx, func(r Reader) error { return fr.readTables(r, d) }); err != nil {
		return Page{}, err
	}
	if err := fr.readLog(ctx, d); err != nil {
		return Page{}, err
	}
	page, full, err := fr.assemble(ctx, d)
	if err != nil {
		return Page{}, err
	}
	fr.cursor = page.Cursor
	if page.Cursor < d.through {
		fr.worldRankLog = nil // it has read beyond the page
	}
	switch {
	case full:
		fr.span = max(page.Cursor-after, minSpan)
	case page.More && fr.filter.wants(spec.FrameMetrics):
		fr.span = min(2*fr.span, maxMetricsSpan)
	case page.More:
		fr.span = min(8*fr.span, maxSpan)
	}
	return page, nil
}

// readTables chooses the draft's span, and reads all its frames but those of the log.
func (fr *FrameReader) readTables(r Reader, d *draft) error {
	last, err := r.Cursor(fr.stream)
	switch {
	case err != nil:
		return err
	case d.after > last:
		return fmt.Errorf("the cursor is not from this stream; %w", ErrCursor)
	case fr.stream == ClusterStream && d.after < last-keptClusterFrames:
		return fmt.Errorf("the cursor is too old; %w", ErrCursor)
	}
	d.last = last
	d.through = min(last, d.after+fr.span)

	if fr.filter.UntilEnd {
		run, err := one[Run](r.db.Select("state").Where("id = ?", fr.stream), "run %d", fr.stream)
		if err != nil {
			return err
		}
		d.runEnded = run.State.Ended()
	}

	if err := fr.readStored(r, d); err != nil {
		return err
	}
	if fr.needs(spec.FrameMetrics, d) {
		frames, err := r.metricFrames(fr.stream, d.after, d.through)
		if err != nil {
			return err
		}
		d.frames = append(d.frames, frames...)
	}
	if fr.needs(spec.FrameSweepRow, d) {
		frames, err := r.sweepFrames(fr.stream, d.after, d.through)
		if err != nil {
			return err
		}
		d.frames = append(d.frames, frames...)
	}
	return nil
}

// needs reports whether the draft may still lack frames of a type that only a run's stream has.
func (fr *FrameReader) needs(kind spec.FrameType, d *draft) bool {
	complete := int64(len(d.frames)) == d.through-d.after // each number is one frame
	return fr.stream != ClusterStream && fr.filter.wants(kind) && !complete
}

// readStored reads the frames table, and shortens the span if it holds more than a page.
func (fr *FrameReader) readStored(r Reader, d *draft) error {
	var types []spec.FrameType
	if fr.filter.wants(spec.FrameRun) || fr.filter.wants(spec.FrameRunChange) {
		types = append(types, spec.FrameRun, spec.FrameRunChange)
	}
	for _, kind := range []spec.FrameType{spec.FrameNode, spec.FrameGroup} {
		if fr.stream == ClusterStream && fr.filter.wants(kind) {
			types = append(types, kind)
		}
	}
	if len(types) == 0 || d.through == d.after {
		return nil
	}
	through, err := r.pageEnd(fr.stream, d.after, d.through)
	if err != nil {
		return err
	}
	d.through = through
	d.frames, err = all[frame](r.db.Where("stream = ? AND seq > ? AND seq <= ? AND type IN ?", fr.stream, d.after, d.through, types))
	return err
}

// pageEnd finds where the stored frames in (after, through] fill a page, without loading them.
func (r Reader) pageEnd(stream, after, through int64) (int64, error) {
	if through-after < 2 {
		return through, nil
	}
	var seq, size, count, total int64
	query := r.db.Raw("SELECT seq, octet_length(data) FROM frames WHERE stream = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?",
		stream, after, through, pageFrames)
	err := each(query, []any{&seq, &size}, func() error {
		count++
		total += size
		if count == pageFrames || total >= pageBytes {
			through = min(through, seq)
		}
		return nil
	})
	return through, err
}

// readLog reads the draft's log chunks, and shortens the span if it holds more than a page.
func (fr *FrameReader) readLog(ctx context.Context, d *draft) error {
	if !fr.needs(spec.FrameLog, d) {
		return nil
	}
	size := 0
	filter := LogFilter{RunID: fr.stream, Attempt: fr.filter.Attempt, Rank: fr.filter.Rank, After: d.after, Until: d.through}
	for chunk, err := range fr.store.Log(ctx, filter) {
		if err != nil {
			return err
		}
		size += len(chunk.Data)
		picked, err := fr.pick(ctx, chunk)
		if err != nil {
			return err
		}
		if len(picked.Data) > 0 {
			d.chunks = append(d.chunks, picked)
		}
		if len(d.chunks) == pageFrames || size >= pageBytes {
			d.through = chunk.Seq
			break
		}
	}
	return nil
}

// pick cuts a chunk to the lines of the filter's world rank, if it has one.
func (fr *FrameReader) pick(ctx context.Context, chunk LogChunk) (LogChunk, error) {
	if fr.filter.WorldRank == nil {
		return chunk, nil
	}
	if fr.worldRankLog == nil {
		fr.worldRankLog = fr.store.newWorldRankLog(*fr.filter.WorldRank)
	}
	return fr.worldRankLog.pick(ctx, chunk)
}

// assemble puts the draft's frames in order, and reports whether they fill a page.
func (fr *FrameReader) assemble(ctx context.Context, d *draft) (page Page, full bool, err error) {
	frames := d.frames
	for _, chunk := range d.chunks {
		f, err := newLogFrame(chunk, fr.filter.WorldRank)
		if err != nil {
			return Page{}, false, err
		}
		frames = append(frames, f)
	}
	slices.SortFunc(frames, func(a, b frame) int { return cmp.Compare(a.Seq, b.Seq) })

	page.Cursor = d.through
	size := 0
	for _, f := range frames {
		if f.Seq > d.through {
			break
		}
		if err := fr.makeWhole(ctx, &f); err != nil {
			return Page{}, false, err
		}
		page.Frames = append(page.Frames, f.describe())
		size += len(f.Data)
		full = len(page.Frames) == pageFrames || size >= pageBytes
		if full {
			page.Cursor = f.Seq
			break
		}
	}
	page.More = page.Cursor < d.last
	page.Ended = d.runEnded && !page.More
	return page, full, nil
}

// makeWhole turns a run_change frame into a run frame, unless the filter asks for changes.
func (fr *FrameReader) makeWhole(ctx context.Context, f *frame) error {
	if f.Type == spec.FrameRun {
		fr.run = nil
	}
	if f.Type != spec.FrameRunChange || fr.filter.wants(spec.FrameRunChange) {
		return nil
	}
	if fr.run == nil {
		run, err := fr.store.reader(ctx).RunAt(fr.stream, f.Seq-1)
		if err != nil {
			return err
		}
		fr.run = run
	}
	if err := fr.run.Apply(f.Type, []byte(f.Data)); err != nil {
		return err
	}
	whole, err := fr.run.JSON()
	if err != nil {
		return err
	}
	f.Type = spec.FrameRun
	f.Data = string(whole)
	return nil
}

func (f frame) describe() spec.Frame {
	return spec.Frame{Cursor: FormatID(f.Seq), Type: f.Type, Run: optionalID(f.RunID), Data: json.RawMessage(f.Data)}
}
