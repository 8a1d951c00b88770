package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
)

// ClusterStream is the stream of all runs and nodes. Every other stream is a run's, under its id.
const ClusterStream int64 = 0

// ErrCursor is wrapped by the error for a cursor that a stream cannot go on from.
var ErrCursor = errors.New("load the current state again, and follow from its cursor")

// keptClusterFrames is how far back the cluster's stream can be resumed. A run's
// stream is kept whole.
const keptClusterFrames = 100_000

// frame is a stored frame, and the form that the other sources of frames are read into.
type frame struct {
	Stream int64
	Seq    int64
	Type   spec.FrameType
	RunID  int64
	Node   string // that a node frame is about
	Data   string
}

// Cursor is the number of a stream's last frame.
func (r Reader) Cursor(stream int64) (int64, error) {
	counter, err := one[struct{ Seq int64 }](r.db.Table("counters").Where("stream = ?", stream), "run %d", stream)
	if err != nil {
		return 0, err
	}
	return counter.Seq, nil
}

// Page is a stretch of a stream.
type Page struct {
	Frames []spec.Frame
	Cursor int64 // where the page ends
	More   bool  // whether the stream goes on beyond it
}

// Frames reads up to count of the frames that follow the cursor after.
func (r Reader) Frames(stream, after int64, count int) (Page, error) {
	last, err := r.Cursor(stream)
	switch {
	case err != nil:
		return Page{}, err
	case after > last:
		return Page{}, fmt.Errorf("the cursor is not from this stream; %w", ErrCursor)
	case stream == ClusterStream && after < last-keptClusterFrames:
		return Page{}, fmt.Errorf("the cursor is too old; %w", ErrCursor)
	}
	through, err := r.pageEnd(stream, after, min(last, after+int64(count)))
	if err != nil {
		return Page{}, err
	}
	var found []frame
	for _, source := range []func(stream, after, through int64) ([]frame, error){r.storedFrames, r.logFrames, r.metricFrames, r.sweepFrames} {
		if int64(len(found)) == through-after {
			break // each number is one frame, so the other sources have none
		}
		more, err := source(stream, after, through)
		if err != nil {
			return Page{}, err
		}
		found = append(found, more...)
	}
	slices.SortFunc(found, func(a, b frame) int { return cmp.Compare(a.Seq, b.Seq) })
	page := Page{Cursor: through, More: through < last}
	for _, f := range found {
		public := spec.Frame{Cursor: FormatID(f.Seq), Type: f.Type, Data: json.RawMessage(f.Data)}
		if f.RunID != 0 {
			public.Run = FormatID(f.RunID)
		}
		page.Frames = append(page.Frames, public)
	}
	return page, nil
}

// pageEnd cuts a page short where its frames are large, as those of a large run or a large spec are.
func (r Reader) pageEnd(stream, after, through int64) (int64, error) {
	const pageBytes = 4 << 20
	if through-after < 2 {
		return through, nil
	}
	var seq, size, total int64
	query := r.db.Raw("SELECT seq, octet_length(data) FROM frames WHERE stream = ? AND seq > ? AND seq <= ? ORDER BY seq", stream, after, through)
	err := each(query, []any{&seq, &size}, func() error {
		total += size
		if total >= pageBytes {
			through = min(through, seq)
		}
		return nil
	})
	return through, err
}

func (r Reader) storedFrames(stream, after, through int64) ([]frame, error) {
	return all[frame](r.db.Where("stream = ? AND seq > ? AND seq <= ?", stream, after, through))
}

func newFrame(stream, seq int64, kind spec.FrameType, runID int64, data any) (frame, error) {
	encoded, err := json.Marshal(data)
	return frame{Stream: stream, Seq: seq, Type: kind, RunID: runID, Data: string(encoded)}, err
}

// claim takes the next count numbers of a stream, and returns the first.
func (tx *Tx) claim(stream int64, count int) (int64, error) {
	var last int64
	err := tx.db.Raw("UPDATE counters SET seq = seq + ? WHERE stream = ? RETURNING seq", count, stream).Row().Scan(&last)
	tx.Wake(StreamTopic(stream))
	return last - int64(count) + 1, err
}

// publish adds a frame to a stream for each item of data.
func (tx *Tx) publish(stream int64, kind spec.FrameType, runID int64, data ...any) error {
	if len(data) == 0 {
		return nil
	}
	first, err := tx.claim(stream, len(data))
	if err != nil {
		return err
	}
	frames := make([]frame, len(data))
	for i := range data {
		if frames[i], err = newFrame(stream, first+int64(i), kind, runID, data[i]); err != nil {
			return err
		}
		if node, is := data[i].(spec.Node); is {
			frames[i].Node = node.Name
		}
	}
	return insert(tx, frames)
}
