package store

import (
	"encoding/json"

	"ringside/spec"
)

// NewestRowSize is the message size of a run's newest sweep row, or nil if it has none.
func (r Reader) NewestRowSize(run *Run) (*int64, error) {
	rows, err := all[sweepRow](r.db.Where("run_id = ?", run.ID).Order("seq DESC").Limit(1))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var row spec.SweepRow
	err = json.Unmarshal([]byte(rows[0].Data), &row)
	return &row.Size, err
}
