package store

import (
	"slices"

	"ringside/spec"
	"ringside/store/series"
)

// Adding a point rewrites its series' last block. So the more series a frame has, the sooner it leaves a block and starts the next.
const (
	rewrittenPoints  = 64 << 10 // for all of a frame's series
	leastBlockPoints = 64
)

// seriesEnd is a stored series, with its last block.
type seriesEnd struct {
	id     int64
	origin string

	blockID   int64
	onlyBlock bool
	points    int
	maxStep   int64
	open      series.Block // nil if the block takes no more points
}

// isStartOf reports whether the whole series is known to equal the first of some points.
func (e seriesEnd) isStartOf(points []spec.Point) bool {
	if !e.onlyBlock || e.open == nil || len(points) < e.points {
		return false
	}
	for _, batch := range e.open {
		if !slices.EqualFunc(batch.Points, points[:len(batch.Points)], series.SamePoint) {
			return false
		}
		points = points[len(batch.Points):]
	}
	return true
}

// readEnds finds the stored series of those additions that have one.
func (w *seriesWrite) readEnds(additions []*addition) error {
	names := map[int][]string{}
	for _, a := range additions {
		names[a.rank] = append(names[a.rank], a.name)
	}
	for rank := range names {
		// For a run that its statistics do not know, PostgreSQL scans all the series to find any list of names. So it does that once.
		if !isSQLite(w.tx.db) && len(names[rank]) > 4*batchRows {
			if err := w.readEndsWhere("rank = ?", rank); err != nil {
				return err
			}
			continue
		}
		for part := range slices.Chunk(names[rank], batchRows) {
			if err := w.readEndsWhere("rank = ? AND name IN ?", rank, part); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *seriesWrite) readEndsWhere(condition string, args ...any) error {
	openBelow := min(max(rewrittenPoints/len(w.byKey), leastBlockPoints), series.BlockPoints)
	query := w.tx.db.Raw(`
		SELECT rank, name, s.id, origin, COALESCE(b.id, 0), COALESCE(points, 0), COALESCE(max_step, 0), CASE WHEN points < ? THEN data END,
			COALESCE(b.id = (SELECT MIN(id) FROM series_blocks WHERE series_id = s.id), FALSE)
		FROM series s LEFT JOIN series_blocks b ON b.id = (SELECT MAX(id) FROM series_blocks WHERE series_id = s.id)
		WHERE s.run_id = ? AND attempt = ? AND probe = ? AND `+condition,
		append([]any{openBelow, w.runID, w.attempt, w.probe}, args...)...)
	var (
		key  seriesKey
		end  seriesEnd
		data []byte
	)
	targets := []any{&key.rank, &key.name, &end.id, &end.origin, &end.blockID, &end.points, &end.maxStep, &data, &end.onlyBlock}
	return each(query, targets, func() (err error) {
		a := w.byKey[key]
		if a == nil {
			return nil
		}
		a.stored = end
		if len(data) > 0 {
			a.stored.open, err = series.Decode(data)
		}
		return err
	})
}

const blockColumns = "series_id, run_id, first_seq, last_seq, min_step, max_step, points, nonfinite, summary, data"

// writeBlocks fills each series' last block, and then new ones.
func (w *seriesWrite) writeBlocks(seq int64) error {
	var rewritten, added [][]any
	for _, a := range w.additions {
		points := a.points
		if a.stored.open != nil {
			n := min(len(points), series.BlockPoints-a.stored.points)
			a.stored.open = append(a.stored.open, series.Batch{Seq: seq, Points: points[:n]})
			rewritten = append(rewritten, append(w.blockRow(a, a.stored.open), a.stored.blockID))
			points = points[n:]
		}
		for part := range slices.Chunk(points, series.BlockPoints) {
			added = append(added, w.blockRow(a, series.Block{{Seq: seq, Points: part}}))
		}
	}
	_, err := w.tx.insertRows("series_blocks ("+blockColumns+", id)", rewritten, `
		ON CONFLICT (id) DO UPDATE SET last_seq = excluded.last_seq, min_step = excluded.min_step, max_step = excluded.max_step,
			points = excluded.points, nonfinite = excluded.nonfinite, summary = excluded.summary, data = excluded.data`)
	if err != nil {
		return err
	}
	_, err = w.tx.insertRows("series_blocks ("+blockColumns+")", added, "")
	return err
}

// blockRow has the values of blockColumns.
func (w *seriesWrite) blockRow(a *addition, block series.Block) []any {
	summary := block.Summarise()
	return []any{a.stored.id, w.runID, block[0].Seq, block[len(block)-1].Seq, summary.MinStep, summary.MaxStep,
		summary.Points, summary.Nonfinite, bytesValue(summary.Outline.Encode()), bytesValue(block.Encode())}
}
