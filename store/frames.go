package store

import (
	"encoding/json"
	"errors"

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
	Node   string // the name of a node frame's node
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
	rows := make([][]any, len(data))
	for i, item := range data {
		encoded, err := json.Marshal(item)
		if err != nil {
			return err
		}
		node, _ := item.(spec.Node) // Other frames name no node.
		rows[i] = []any{stream, first + int64(i), string(kind), runID, node.Name, string(encoded)}
	}
	_, err = tx.insertRows("frames (stream, seq, type, run_id, node, data)", rows, "")
	return err
}
