package store

import (
	"database/sql"
	"time"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// PackedSummary is a node's [wire.NodeSummary], as it came in a batch.
type PackedSummary struct {
	Node       string
	ReceivedAt Time
	Data       []byte
}

// SaveSummaries makes each summary its node's latest. It makes no frame.
func (tx *Tx) SaveSummaries(attemptID string, summaries []PackedSummary) error {
	rows := make([][]any, len(summaries))
	for i, summary := range summaries {
		rows[i] = []any{attemptID, summary.Node, summary.ReceivedAt, bytesValue(summary.Data)}
	}
	_, err := tx.insertRows("summaries (attempt_id, node, received_at, data)", rows,
		"ON CONFLICT (attempt_id, node) DO UPDATE SET received_at = excluded.received_at, data = excluded.data")
	return err
}

// HasSummaries reports whether any node of an attempt has sent one.
func (r Reader) HasSummaries(attemptID string) (bool, error) {
	return exists(r.db.Table("summaries").Where("attempt_id = ?", attemptID))
}

// AnySummary reads the summary of one of an attempt's nodes. It is zero if none has sent any.
func (r Reader) AnySummary(attemptID string) (wire.NodeSummary, error) {
	rows, err := all[PackedSummary](r.db.Table("summaries").Where("attempt_id = ?", attemptID).Order("node").Limit(1))
	if err != nil || len(rows) == 0 {
		return wire.NodeSummary{}, err
	}
	return unpackSummary(rows[0].Data), nil
}

// SummarisedAttempts lists the attempts that have summaries, among those whose runs are running.
func (r Reader) SummarisedAttempts() ([]string, error) {
	query := r.db.Raw(`SELECT attempts.id FROM runs JOIN attempts ON run_id = runs.id AND number = runs.attempt
		WHERE runs.state = ? AND EXISTS (SELECT 1 FROM summaries WHERE attempt_id = attempts.id)`, spec.Running)
	return scanColumn[string](query)
}

// Summary is one node of an attempt, and what it last saw of its world ranks.
type Summary struct {
	ranks.Node
	// Sent is false until the node has sent a summary.
	Sent bool
	// Active says that the node still works on the attempt.
	Active    bool
	Connected bool
	// Revision is that of the node's worker.
	Revision int
}

// Summaries has an entry for each node of an attempt, by its place.
type Summaries []Summary

// Summaries reads an attempt's summaries, with their ages as of now. One that cannot be read says so in its Off.
func (r Reader) Summaries(attemptID string, now time.Time) (Summaries, error) {
	var list Summaries
	var row Summary
	var receivedAt Time
	var data sql.RawBytes
	query := r.db.Raw(`SELECT shares.node, state = ?, COALESCE(connected, FALSE), COALESCE(revision, 0), COALESCE(received_at, 0), data FROM shares
		LEFT JOIN summaries ON summaries.attempt_id = shares.attempt_id AND summaries.node = shares.node
		LEFT JOIN nodes ON name = shares.node
		WHERE shares.attempt_id = ? ORDER BY place`, AllocationActive, attemptID)
	err := each(query, []any{&row.Name, &row.Active, &row.Connected, &row.Revision, (*int64)(&receivedAt), &data}, func() error {
		summary := row
		if len(data) > 0 {
			summary.Sent = true
			summary.Age = max(now.Sub(receivedAt.Time()), 0)
			summary.Summary = unpackSummary(data)
		}
		list = append(list, summary)
		return nil
	})
	return list, err
}

func unpackSummary(data []byte) wire.NodeSummary {
	var summary wire.NodeSummary
	if err := wire.Unpack(data, &summary); err != nil {
		return wire.NodeSummary{Off: map[string]string{"summary": "the server cannot read it: " + err.Error()}}
	}
	return summary
}

// Snapshot joins the summaries into one view of the world ranks.
func (s Summaries) Snapshot() ranks.Snapshot {
	nodes := make([]ranks.Node, 0, len(s))
	for _, summary := range s {
		if summary.Sent {
			nodes = append(nodes, summary.Node)
		}
	}
	return ranks.Join(nodes)
}
