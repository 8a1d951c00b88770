package store

import (
	"encoding/json"
	"slices"

	"ringside/spec"
	"ringside/store/series"
)

// Progress reads a run's loss, thinned to points, and its newest sweep row.
func (r Reader) Progress(run *Run, points int) (spec.Progress, error) {
	progress := spec.Progress{Run: FormatID(run.ID), Loss: []spec.Point{}}
	until, err := r.Cursor(run.ID)
	if err != nil {
		return progress, err
	}
	attempts, err := r.Metrics(MetricFilter{RunID: run.ID, Names: []string{spec.SeriesLoss}, Rank: new(WholeRun), ToStep: 1 << 53, Until: until, MaxPoints: points})
	if err != nil {
		return progress, err
	}
	for _, attempt := range attempts {
		if len(attempt.Points) > 0 {
			redone := func(p spec.Point) bool { return p.Step >= attempt.Points[0].Step }
			progress.Loss = append(slices.DeleteFunc(progress.Loss, redone), attempt.Points...)
		}
	}
	progress.Loss = series.Thin(progress.Loss, points)
	progress.Size, err = r.newestRowSize(run)
	return progress, err
}

func (r Reader) newestRowSize(run *Run) (*int64, error) {
	rows, err := all[sweepRow](r.db.Where("run_id = ?", run.ID).Order("seq DESC").Limit(1))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var row spec.SweepRow
	err = json.Unmarshal([]byte(rows[0].Data), &row)
	return &row.Size, err
}
