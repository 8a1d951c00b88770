package store

import (
	"encoding/json"
	"math"

	"ringside/spec"
)

type sweep struct {
	RunID       int64 `gorm:"primaryKey;autoIncrement:false"`
	Attempt     int   `gorm:"primaryKey;autoIncrement:false"`
	Number      int   `gorm:"primaryKey;autoIncrement:false"`
	Shape       string
	Description spec.Sweep `gorm:"serializer:json"`
}

type sweepRow struct {
	RunID int64
	Seq   int64
	Data  string
}

// SaveSweep stores a sweep's description, in place of any earlier one. Its rows are
// added one by one. Sweeps of one shape can be compared.
func (tx *Tx) SaveSweep(runID int64, attempt int, description spec.Sweep, shape string) error {
	description.Attempt = attempt
	description.Rows = nil
	return tx.upsert(&sweep{runID, attempt, description.Index, oneLine(shape), description})
}

// AppendSweepRow adds a row to the sweep that it names.
func (tx *Tx) AppendSweepRow(runID int64, attempt int, row spec.SweepRow) error {
	row.Attempt = attempt
	data, err := json.Marshal(row)
	if err != nil {
		return err
	}
	seq, err := tx.claim(runID, 1)
	if err != nil {
		return err
	}
	return tx.db.Create(&sweepRow{runID, seq, string(data)}).Error
}

// Sweeps reads a run's sweeps, of every attempt, with their rows up to the cursor until.
func (r Reader) Sweeps(runID, until int64) ([]spec.Sweep, error) {
	stored, err := all[sweep](r.db.Where("run_id = ?", runID).Order("attempt, number"))
	if err != nil {
		return nil, err
	}
	frames, err := r.sweepFrames(runID, 0, until)
	if err != nil {
		return nil, err
	}
	rows := map[[2]int][]spec.SweepRow{}
	for _, f := range frames {
		var row spec.SweepRow
		if err := json.Unmarshal([]byte(f.Data), &row); err != nil {
			return nil, err
		}
		key := [2]int{row.Attempt, row.Sweep}
		rows[key] = append(rows[key], row)
	}
	sweeps := make([]spec.Sweep, len(stored))
	for i, s := range stored {
		sweeps[i] = s.Description
		sweeps[i].Rows = orEmpty(rows[[2]int{s.Attempt, s.Number}])
		sweeps[i].AvgBusBW = sweeps[i].MeanBusBW()
	}
	return sweeps, nil
}

// EarlierSweeps reads the sweeps of a shape from the last attempts of the latest runs that succeeded before a run.
func (r Reader) EarlierSweeps(shape string, before int64, runs int) ([]spec.Sweep, error) {
	stored, err := all[sweep](r.db.Select("run_id, sweeps.attempt, MAX(number) AS number").Joins("JOIN runs ON runs.id = run_id AND runs.attempt = sweeps.attempt").
		Where("shape = ? AND run_id < ? AND state = ? AND NOT deleted", oneLine(shape), before, spec.Succeeded).Group("run_id, sweeps.attempt").Order("run_id DESC").Limit(runs))
	if err != nil {
		return nil, err
	}
	var earlier []spec.Sweep
	for _, wanted := range stored {
		sweeps, err := r.Sweeps(wanted.RunID, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		for _, s := range sweeps {
			if s.Attempt == wanted.Attempt && s.Index == wanted.Number {
				earlier = append(earlier, s)
			}
		}
	}
	return earlier, nil
}

func (r Reader) sweepFrames(runID, after, through int64) ([]frame, error) {
	rows, err := all[sweepRow](r.db.Where("run_id = ? AND seq > ? AND seq <= ?", runID, after, through).Order("seq"))
	if err != nil {
		return nil, err
	}
	frames := make([]frame, len(rows))
	for i, row := range rows {
		frames[i] = frame{Stream: runID, Seq: row.Seq, Type: spec.FrameSweepRow, RunID: runID, Data: row.Data}
	}
	return frames, nil
}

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
