package store

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/wire"
)

// NodeProgress is how far one node's output for an attempt is stored.
type NodeProgress struct {
	Node string
	// Version is that of the node's last batch, or 0 before its first.
	Version int64
	// HeardAt is when a rank on the node last wrote anything. A zero leaves the stored time as it is.
	HeardAt Time
	// State is a packed list of [wire.StreamProgress].
	State []byte
}

// Progress reads how far a node's output is stored.
func (r Reader) Progress(attemptID, node string) (NodeProgress, error) {
	rows, err := all[NodeProgress](r.db.Table("output_progress").Where("attempt_id = ? AND node = ?", attemptID, node))
	if err != nil {
		return NodeProgress{}, err
	}
	if len(rows) > 0 {
		return rows[0], nil
	}
	// An attempt that began before the upgrade to batches has a row for each stream.
	streams, err := all[wire.StreamProgress](r.db.Table("stream_offsets").
		Where("attempt_id = ? AND process IN (SELECT number FROM processes WHERE attempt_id = ? AND node = ?)", attemptID, attemptID, node))
	if err != nil || len(streams) == 0 {
		return NodeProgress{Node: node}, err
	}
	state, err := wire.Pack(streams)
	return NodeProgress{Node: node, Version: 1, State: state}, err
}

// AdvanceProgress records one more batch of each node. It fails unless each follows the stored one.
func (tx *Tx) AdvanceProgress(attemptID string, nodes []NodeProgress) error {
	rows := make([][]any, len(nodes))
	for i, node := range nodes {
		rows[i] = []any{attemptID, node.Node, node.Version, node.HeardAt, bytesValue(node.State)}
	}
	advanced, err := tx.insertRows("output_progress (attempt_id, node, version, heard_at, state)", rows, `
		ON CONFLICT (attempt_id, node) DO UPDATE SET version = excluded.version, state = excluded.state,
			heard_at = COALESCE(NULLIF(excluded.heard_at, 0), output_progress.heard_at)
		WHERE output_progress.version = excluded.version - 1`)
	if err != nil {
		return err
	}
	if advanced != int64(len(nodes)) {
		return fmt.Errorf("another connection has stored the same output: %w", ErrConflict)
	}
	return nil
}

// StreamOffsets lists those of an attempt's streams that have had any bytes, by process.
func (r Reader) StreamOffsets(attemptID string) ([]wire.StreamProgress, error) {
	streams, err := all[wire.StreamProgress](r.db.Table("stream_offsets").Where("attempt_id = ?", attemptID))
	if err != nil {
		return nil, err
	}
	var state []byte
	err = each(r.db.Raw("SELECT state FROM output_progress WHERE attempt_id = ?", attemptID), []any{&state}, func() error {
		var ofNode []wire.StreamProgress
		err := wire.Unpack(state, &ofNode)
		streams = append(streams, ofNode...)
		return err
	})
	if err != nil {
		return nil, err
	}
	// A stream from before the upgrade is listed twice. The entry that is further on stays.
	slices.SortFunc(streams, func(a, b wire.StreamProgress) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), cmp.Compare(a.Stream, b.Stream), cmp.Compare(b.NextByte, a.NextByte))
	})
	return slices.CompactFunc(streams, func(a, b wire.StreamProgress) bool { return a.Process == b.Process && a.Stream == b.Stream }), nil
}

// LastHeard is when any of an attempt's ranks last wrote anything, or 0.
func (r Reader) LastHeard(attemptID string, ranks int) (Time, error) {
	var heard Time
	err := r.db.Raw(`SELECT COALESCE(MAX(heard_at), 0) FROM (
		SELECT heard_at FROM output_progress WHERE attempt_id = ?
		UNION ALL SELECT heard_at FROM stream_offsets WHERE attempt_id = ? AND process < ? AND stream <> ?) AS heard`,
		attemptID, attemptID, ranks, wire.StreamEnvironment).Row().Scan(&heard)
	return heard, err
}
