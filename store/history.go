package store

import (
	"time"

	"ringside/spec"
)

const nodeEventLife = 90 * 24 * time.Hour

type nodeEvent struct {
	ID   int64
	Node string
	At   Time
	Body spec.NodeEvent `gorm:"serializer:json"`
}

// AddNodeEvent adds to a node's history.
func (tx *Tx) AddNodeEvent(node string, event spec.NodeEvent) error {
	event.At = tx.Now.Time()
	return tx.db.Create(&nodeEvent{Node: node, At: tx.Now, Body: event}).Error
}

// NodeHistory has a node's last events and attempts, up to limit of each.
func (r Reader) NodeHistory(node string, limit int) (spec.NodeHistory, error) {
	history := spec.NodeHistory{Events: []spec.NodeEvent{}, Runs: []spec.NodeAttempt{}}
	events, err := all[nodeEvent](r.db.Where("node = ?", node).Order("id DESC").Limit(limit))
	if err != nil {
		return history, err
	}
	for _, event := range events {
		history.Events = append(history.Events, event.Body)
	}
	const ranOnNode = "id IN (SELECT attempt_id FROM shares WHERE node = ?) AND run_id NOT IN (SELECT id FROM runs WHERE deleted)"
	attempts, err := all[Attempt](r.db.Omit("layout").Where(ranOnNode, node).Order("placed_at DESC, run_id DESC").Limit(limit))
	if err != nil {
		return history, err
	}
	ids := make([]int64, len(attempts))
	for i, a := range attempts {
		ids[i] = a.RunID
	}
	runs, err := all[Run](r.db.Select("id", "name").Where("id IN ?", ids))
	if err != nil {
		return history, err
	}
	names := map[int64]string{}
	for _, run := range runs {
		names[run.ID] = run.Name
	}
	for _, a := range attempts {
		placed := spec.NodeAttempt{Run: FormatID(a.RunID), Name: names[a.RunID], Attempt: a.describe()}
		if a.EndedAt != nil {
			placed.Outcome = a.Outcome
		}
		history.Runs = append(history.Runs, placed)
	}
	return history, nil
}
