package store

import (
	"cmp"
	"database/sql"
	"math"
	"slices"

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

// series selects the rows of the filter's series.
func (f MetricFilter) series(r Reader) *gorm.DB {
	query := r.db.Table("series").Where("run_id = ?", f.RunID)
	if len(f.Names) > 0 {
		query = query.Where("name IN ?", oneLineEach(f.Names))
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
	rows, err := all[seriesRow](f.series(r).Order("name, rank, attempt"))
	if err != nil {
		return nil, err
	}
	list := make([]spec.Series, 0, len(rows))
	for part := range slices.Chunk(rows, batchRows) {
		points, err := r.points(f, part)
		if err != nil {
			return nil, err
		}
		for _, row := range part {
			if len(points[row.ID]) > 0 {
				list = append(list, row.describe(points[row.ID]))
			}
		}
	}
	return list, nil
}

// These select the id of a series and the bytes of a block. A block that lies wholly within the filter and is all finite has an outline.
const (
	inFilter  = "series_id IN @ids AND first_seq <= @until AND max_step >= @from AND min_step <= @to"
	allBlocks = "SELECT series_id, data FROM series_blocks WHERE " + inFilter + " ORDER BY series_id, id"
	outlines  = `SELECT series_id, CASE WHEN nonfinite = 0 AND last_seq <= @until AND min_step >= @from AND max_step <= @to THEN summary ELSE data END
		FROM series_blocks WHERE ` + inFilter + " ORDER BY series_id, id"
	endBlocks = `SELECT s.id, data FROM series s JOIN series_blocks b ON b.id IN (
			(SELECT MIN(id) FROM series_blocks WHERE series_id = s.id),
			(SELECT MAX(id) FROM series_blocks WHERE series_id = s.id AND first_seq <= @until))
		WHERE s.id IN @ids ORDER BY s.id, b.id`
)

// points reads some series, by their ids. It reads no more of each than thinning would keep.
func (r Reader) points(f MetricFilter, rows []seriesRow) (map[int64][]spec.Point, error) {
	onlyEnds := f.MaxPoints > 0 && f.MaxPoints <= 2 && f.FromStep <= 0 && f.ToStep == math.MaxInt64
	var ends, others []int64
	for _, row := range rows {
		if onlyEnds && isFromOutput(decodeOrigin(row.Origin)) {
			ends = append(ends, row.ID)
		} else {
			others = append(others, row.ID)
		}
	}
	long, err := r.longSeries(f, others)
	if err != nil {
		return nil, err
	}
	short := slices.DeleteFunc(others, func(id int64) bool { return slices.Contains(long, id) })
	points := map[int64][]spec.Point{}
	for query, ids := range map[string][]int64{endBlocks: ends, outlines: long, allBlocks: short} {
		if err := r.readBlocks(f, query, ids, points); err != nil {
			return nil, err
		}
	}
	return points, nil
}

func (f MetricFilter) arguments(ids []int64) map[string]any {
	return map[string]any{"ids": ids, "until": f.Until, "from": f.FromStep, "to": f.ToStep, "buckets": f.MaxPoints / 2}
}

// longSeries picks the series whose outlines will do. Thinning keeps two points a
// bucket, so where a bucket spans a block or more, the outlines hold all that it would keep.
func (r Reader) longSeries(f MetricFilter, ids []int64) (long []int64, err error) {
	if f.MaxPoints == 0 || len(ids) == 0 {
		return nil, nil
	}
	err = r.db.Raw("SELECT series_id FROM series_blocks WHERE "+inFilter+" GROUP BY series_id HAVING COUNT(*) >= @buckets", f.arguments(ids)).Scan(&long).Error
	return long, err
}

// readBlocks thins each series before it reads the next, so that only one is in memory whole.
func (r Reader) readBlocks(f MetricFilter, query string, ids []int64, points map[int64][]spec.Point) error {
	if len(ids) == 0 {
		return nil
	}
	var id, current int64
	var data sql.RawBytes
	err := each(r.db.Raw(query, f.arguments(ids)), []any{&id, &data}, func() error {
		if id != current {
			points[current] = f.thin(points[current])
			current = id
		}
		block, err := series.Decode(data)
		points[id] = f.appendSelected(points[id], block)
		return err
	})
	points[current] = f.thin(points[current])
	return err
}

func (f MetricFilter) appendSelected(points []spec.Point, block series.Block) []spec.Point {
	for _, batch := range block {
		for _, p := range batch.Points {
			if batch.Seq <= f.Until && p.Step >= f.FromStep && p.Step <= f.ToStep {
				points = append(points, p)
			}
		}
	}
	return points
}

func (f MetricFilter) thin(points []spec.Point) []spec.Point {
	series.SortByStep(points)
	if f.MaxPoints == 0 || len(points) <= f.MaxPoints {
		return points
	}
	// Thinning might otherwise keep a step's old value, and drop the one that replaced it.
	return series.Thin(series.LastOfEachStep(points), f.MaxPoints)
}

// LatestPoints reads the last points that were added to a series of a run's current attempt, up to count, in step order.
// It takes the name and the rank from like.
func (r Reader) LatestPoints(run *Run, like spec.Series, count int) ([]spec.Point, error) {
	f := MetricFilter{RunID: run.ID, Attempt: max(run.Attempt, 1), Names: []string{like.Name}, Rank: cmp.Or(like.Rank, new(WholeRun)),
		ToStep: math.MaxInt64, Until: math.MaxInt64}
	var blocks [][]byte
	err := r.db.Table("series_blocks").Where("series_id = (?)", f.series(r).Select("id")).
		Order("id DESC").Limit(count/leastBlockPoints+2).Pluck("data", &blocks).Error
	if err != nil {
		return nil, err
	}
	var points []spec.Point
	for _, data := range slices.Backward(blocks) {
		block, err := series.Decode(data)
		if err != nil {
			return nil, err
		}
		points = f.appendSelected(points, block)
	}
	return f.thin(points[max(len(points)-count, 0):]), nil
}

// NonfiniteSeries lists the names of a run's own series that have a value which is not finite.
func (r Reader) NonfiniteSeries(runID int64) (names []string, err error) {
	err = r.db.Raw(`SELECT DISTINCT name FROM series WHERE run_id = ? AND rank = ?
		AND EXISTS (SELECT 1 FROM series_blocks WHERE series_id = series.id AND nonfinite > 0)`, runID, WholeRun).Scan(&names).Error
	return names, err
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
				described := row.Series.describe(batch.Points)
				described.Replaces = batch.Seq == row.Series.ReplacedSeq
				bySeq[batch.Seq] = append(list, described)
				lastSeries[batch.Seq] = row.Series.ID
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

// LastStep is the last step of an attempt's loss or, without one, of any series that its program reported. It is 0 if there is none.
func (r Reader) LastStep(attempt *Attempt) (int64, error) {
	var step int64
	err := r.db.Raw(`SELECT COALESCE(MAX(max_step) FILTER (WHERE name = ?), MAX(max_step), 0) FROM series
		JOIN series_blocks ON series_blocks.id = (SELECT MAX(id) FROM series_blocks WHERE series_id = series.id)
		WHERE series.run_id = ? AND attempt = ? AND NOT probe`, spec.SeriesLoss, attempt.RunID, attempt.Number).Row().Scan(&step)
	return step, err
}
