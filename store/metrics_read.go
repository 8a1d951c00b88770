package store

import (
	"database/sql"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/store/series"
)

// MetricFilter selects points of a run.
type MetricFilter struct {
	RunID            int64
	Names            []string // empty for all
	Rank             *int     // nil for all; [WholeRun] for the run's own series
	Attempt          int      // 0 for all
	FromStep, ToStep int64    // both included
	Until            int64    // the last cursor to include
	MaxPoints        int      // for each series; 0 for all
}

func (f MetricFilter) blocks(r Reader) *gorm.DB {
	query := r.db.Table("series").Joins("JOIN series_blocks ON series_id = series.id").
		Where("series.run_id = ? AND first_seq <= ? AND max_step >= ? AND min_step <= ?", f.RunID, f.Until, f.FromStep, f.ToStep)
	if len(f.Names) > 0 {
		names := make([]string, len(f.Names))
		for i, name := range f.Names {
			names[i] = oneLine(name)
		}
		query = query.Where("name IN ?", names)
	}
	if f.Rank != nil {
		query = query.Where("rank = ?", *f.Rank)
	}
	if f.Attempt != 0 {
		query = query.Where("attempt = ?", f.Attempt)
	}
	return query
}

// Metrics reads series, ordered by name, rank and attempt, with their points in step order.
func (r Reader) Metrics(f MetricFilter) ([]spec.Series, error) {
	found, err := all[struct {
		Series seriesRow `gorm:"embedded"`
		Blocks int
	}](f.blocks(r).Select("series.*, COUNT(*) AS blocks").Group("series.id").Order("name, rank, attempt"))
	if err != nil {
		return nil, err
	}
	list := make([]spec.Series, len(found))
	for i, s := range found {
		// Thinning keeps two points a bucket. Where a bucket spans a block or more,
		// the blocks' outlines hold all that it would keep.
		points, err := r.points(f, s.Series.ID, f.MaxPoints > 0 && s.Blocks >= f.MaxPoints/2)
		if err != nil {
			return nil, err
		}
		series.SortByStep(points)
		if f.MaxPoints > 0 {
			points = series.Thin(points, f.MaxPoints)
		}
		list[i] = s.Series.describe(points)
	}
	return list, nil
}

// points reads one series. With outline, a block that lies wholly within the
// filter and is all finite gives only its outline.
func (r Reader) points(f MetricFilter, seriesID int64, outline bool) ([]spec.Point, error) {
	rows, err := r.db.Raw(`
		SELECT CASE WHEN @outline AND nonfinite = 0 AND last_seq <= @until AND min_step >= @from AND max_step <= @to
			THEN summary ELSE data END
		FROM series_blocks
		WHERE series_id = @series AND first_seq <= @until AND max_step >= @from AND min_step <= @to
		ORDER BY id`,
		map[string]any{"outline": outline, "series": seriesID, "until": f.Until, "from": f.FromStep, "to": f.ToStep}).Rows()
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var points []spec.Point
	for rows.Next() {
		var data sql.RawBytes
		if err := rows.Scan(&data); err != nil {
			return nil, err
		}
		block, err := series.Decode(data)
		if err != nil {
			return nil, err
		}
		for _, batch := range block {
			for _, p := range batch.Points {
				if batch.Seq <= f.Until && p.Step >= f.FromStep && p.Step <= f.ToStep {
					points = append(points, p)
				}
			}
		}
	}
	return points, rows.Err()
}

// metricFrames puts the frames back together from the blocks that their points went into.
func (r Reader) metricFrames(runID, after, through int64) ([]frame, error) {
	blocks, err := all[struct {
		Series seriesRow `gorm:"embedded"`
		Data   []byte
	}](r.db.Table("series_blocks").Select("series.*, data").Joins("JOIN series ON series_id = series.id").
		Where("series_blocks.run_id = ? AND last_seq > ? AND first_seq <= ?", runID, after, through).Order("series.id, series_blocks.id"))
	if err != nil {
		return nil, err
	}
	bySeq := map[int64][]spec.Series{}
	lastSeries := map[int64]int64{} // the id behind the last entry of bySeq
	for _, row := range blocks {
		block, err := series.Decode(row.Data)
		if err != nil {
			return nil, err
		}
		for _, batch := range block {
			switch list := bySeq[batch.Seq]; {
			case batch.Seq <= after || batch.Seq > through:
			case lastSeries[batch.Seq] == row.Series.ID:
				list[len(list)-1].Points = append(list[len(list)-1].Points, batch.Points...)
			default:
				bySeq[batch.Seq], lastSeries[batch.Seq] = append(list, row.Series.describe(batch.Points)), row.Series.ID
			}
		}
	}
	var frames []frame
	for seq, list := range bySeq {
		f, err := newFrame(runID, seq, spec.FrameMetrics, runID, spec.Metrics{Series: list})
		if err != nil {
			return nil, err
		}
		frames = append(frames, f)
	}
	return frames, nil
}
