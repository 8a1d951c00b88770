package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"gorm.io/gorm"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store/series"
)

// RankValues reads what one world rank itself printed or recorded, ordered by name and attempt. f.Rank names it.
func (s *Store) RankValues(ctx context.Context, f MetricFilter) ([]spec.Series, error) {
	segments := paged(func(last *segment) *gorm.DB {
		query := s.reader(ctx).segmentsOf(f.RunID, valueSegment, f.Rank).Where("last_seq <= ?", f.Until).Order("first_seq")
		if f.Attempt != 0 {
			query = query.Where("attempt = ?", f.Attempt)
		}
		if last != nil {
			query = query.Where("first_seq > ?", last.FirstSeq)
		}
		return query
	})
	found := rankSeries{}
	for seg, err := range fetched(ctx, s, segments, func(seg *segment) *segment { return seg }) {
		if err != nil {
			return nil, err
		}
		pieces, err := s.pieces(ctx, seg)
		if err != nil {
			return nil, err
		}
		for _, piece := range pieces {
			if err := found.add(f, seg.Attempt, piece); err != nil {
				return nil, err
			}
		}
	}
	return found.describe(f.MaxPoints), nil
}

type rankSeries map[seriesRow][]spec.Point

// add takes the points that the filter selects. As in the run's own series, the first value of a step stands.
func (found rankSeries) add(f MetricFilter, attempt int, piece Piece) error {
	if piece.Rank != *f.Rank {
		return nil
	}
	var list []spec.Series
	if err := json.Unmarshal(piece.Data, &list); err != nil {
		return fmt.Errorf("read rank %d's values: %w", piece.Rank, err)
	}
	for _, s := range list {
		key := seriesRow{Name: oneLine(s.Name), Rank: piece.Rank, Attempt: attempt}
		if len(f.Names) > 0 && !slices.Contains(f.Names, key.Name) {
			continue
		}
		for _, point := range s.Points {
			if point.Step >= f.FromStep && point.Step <= f.ToStep {
				found[key] = append(found[key], point)
			}
		}
	}
	return nil
}

func (found rankSeries) describe(maxPoints int) []spec.Series {
	list := make([]spec.Series, 0, len(found))
	for key, points := range found {
		points = runlog.FirstOfEachStep(points)
		if maxPoints > 0 {
			points = series.Thin(points, maxPoints)
		}
		list = append(list, key.describe(points))
	}
	slices.SortFunc(list, func(a, b spec.Series) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt))
	})
	return list
}
