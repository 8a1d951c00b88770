package store

import (
	"database/sql"
	"errors"
	"slices"

	"ringside/spec"
	"ringside/store/series"
)

// WholeRun is the rank of a series that belongs to no one rank.
const WholeRun = -1

type seriesRow struct {
	ID      int64
	RunID   int64
	Attempt int
	Rank    int
	Name    string
	Probe   bool
}

func (seriesRow) TableName() string { return "series" }

func (s seriesRow) describe(points []spec.Point) spec.Series {
	described := spec.Series{Name: s.Name, Attempt: s.Attempt, Probe: s.Probe, Points: orEmpty(points)}
	if s.Rank != WholeRun {
		described.Rank = &s.Rank
	}
	return described
}

type seriesBlock struct {
	ID                int64
	SeriesID          int64
	RunID             int64
	FirstSeq, LastSeq int64
	MinStep, MaxStep  int64
	Points, Nonfinite int
	Summary, Data     []byte
}

// AppendMetrics adds points to an attempt's series, as one frame.
func (tx *Tx) AppendMetrics(runID int64, attempt int, list []spec.Series) error {
	return tx.appendSeries(seriesRow{RunID: runID, Attempt: attempt}, list)
}

// appendSeries takes the run, the attempt and the source of the series from a template.
func (tx *Tx) appendSeries(template seriesRow, list []spec.Series) error {
	var rows []seriesRow
	points := map[seriesRow][]spec.Point{} // a series may be listed many times
	for _, s := range list {
		row := template
		row.Name = oneLine(s.Name)
		row.Rank = WholeRun
		if s.Rank != nil {
			row.Rank = *s.Rank
		}
		if len(points[row]) == 0 && len(s.Points) > 0 {
			rows = append(rows, row)
		}
		points[row] = append(points[row], s.Points...)
	}
	if len(rows) == 0 {
		return nil
	}
	seq, err := tx.claim(template.RunID, 1)
	if err != nil {
		return err
	}
	for _, row := range rows {
		stored, err := tx.findOrAddSeries(row)
		if err != nil {
			return err
		}
		if err := tx.appendPoints(stored, seq, points[row]); err != nil {
			return err
		}
	}
	return nil
}

const sameSeries = "run_id = ? AND rank = ? AND name = ? AND attempt = ? AND probe = ?"

// findOrAddSeries returns a series with its ID.
func (tx *Tx) findOrAddSeries(s seriesRow) (seriesRow, error) {
	err := tx.db.Raw("SELECT id FROM series WHERE "+sameSeries, s.RunID, s.Rank, s.Name, s.Attempt, s.Probe).Row().Scan(&s.ID)
	if !errors.Is(err, sql.ErrNoRows) {
		return s, err
	}
	if !s.Probe {
		if err := tx.displaceProbeSeries(s.RunID, s.Name); err != nil {
			return s, err
		}
	}
	err = tx.db.Create(&s).Error
	return s, err
}

// appendPoints fills the series' last block, and then new ones.
func (tx *Tx) appendPoints(s seriesRow, seq int64, points []spec.Point) error {
	open, err := all[seriesBlock](tx.db.Select("id, points, data").
		Where("id = (SELECT MAX(id) FROM series_blocks WHERE series_id = ?) AND points < ?", s.ID, series.BlockPoints))
	if err != nil {
		return err
	}
	if len(open) > 0 {
		block, err := series.Decode(open[0].Data)
		if err != nil {
			return err
		}
		n := min(len(points), series.BlockPoints-open[0].Points)
		row := packBlock(s, append(block, series.Batch{Seq: seq, Points: points[:n]}))
		row.ID, points = open[0].ID, points[n:]
		if err := tx.db.Select("last_seq", "min_step", "max_step", "points", "nonfinite", "summary", "data").Updates(&row).Error; err != nil {
			return err
		}
	}
	var rows []seriesBlock
	for part := range slices.Chunk(points, series.BlockPoints) {
		rows = append(rows, packBlock(s, series.Block{{Seq: seq, Points: part}}))
	}
	return insert(tx, rows)
}

func packBlock(s seriesRow, block series.Block) seriesBlock {
	summary := block.Summarise()
	return seriesBlock{
		SeriesID: s.ID, RunID: s.RunID, FirstSeq: block[0].Seq, LastSeq: block[len(block)-1].Seq,
		MinStep: summary.MinStep, MaxStep: summary.MaxStep, Points: summary.Points, Nonfinite: summary.Nonfinite,
		Summary: summary.Outline.Encode(), Data: block.Encode(),
	}
}

// ExtendMetrics is AppendMetrics for series of the whole run that several ranks report. It keeps only the points beyond a series' last step.
func (tx *Tx) ExtendMetrics(runID int64, attempt int, list []spec.Series) error {
	return tx.extendSeries(seriesRow{RunID: runID, Attempt: attempt}, list)
}

func (tx *Tx) extendSeries(template seriesRow, list []spec.Series) error {
	for i, s := range list {
		var last sql.NullInt64
		err := tx.db.Raw(`SELECT max_step FROM series_blocks WHERE id = (SELECT MAX(id) FROM series_blocks WHERE series_id =
			(SELECT id FROM series WHERE `+sameSeries+`))`, template.RunID, WholeRun, oneLine(s.Name), template.Attempt, template.Probe).Scan(&last).Error
		if err != nil {
			return err
		}
		for last.Valid && len(list[i].Points) > 0 && list[i].Points[0].Step <= last.Int64 {
			list[i].Points = list[i].Points[1:]
		}
	}
	return tx.appendSeries(template, list)
}
