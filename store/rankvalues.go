package store

import (
	"cmp"
	"context"
	"slices"

	"gorm.io/gorm"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store/series"
	"ringside/wire"
)

// RankValues reads what one world rank itself printed or recorded, and what its probe measured, ordered by name and attempt. f.Rank names it.
func (s *Store) RankValues(ctx context.Context, f MetricFilter) ([]spec.Series, error) {
	found := &rankSeries{filter: f, points: map[seriesRow][]spec.Point{}, scriptNames: map[string]bool{}, origins: map[seriesRow]wire.Origin{}}
	for _, kind := range []segmentKind{valueSegment, probeSegment} {
		if err := s.readValues(ctx, kind, found); err != nil {
			return nil, err
		}
	}
	return found.describe(), nil
}

func (s *Store) readValues(ctx context.Context, kind segmentKind, found *rankSeries) error {
	f := found.filter
	segments := paged(func(last *segment) *gorm.DB {
		query := s.reader(ctx).segmentsOf(f.RunID, kind, f.Rank).Where("last_seq <= ?", f.Until).Order("first_seq")
		switch {
		case f.Attempt == 0:
		case kind == probeSegment: // Its steps go on from those of earlier attempts.
			query = query.Where("attempt <= ?", f.Attempt)
		default:
			query = query.Where("attempt = ?", f.Attempt)
		}
		if last != nil {
			query = query.Where("first_seq > ?", last.FirstSeq)
		}
		return query
	})
	for seg, err := range fetched(ctx, s, segments, func(seg *segment) *segment { return seg }) {
		if err != nil {
			return err
		}
		pieces, err := s.pieces(ctx, seg)
		if err != nil {
			return err
		}
		for _, piece := range pieces {
			if err := found.add(kind, seg.Attempt, piece); err != nil {
				return err
			}
		}
	}
	return nil
}

// rankSeries gathers one rank's values. As among the run's own series, the probe gives up a name that the script uses.
type rankSeries struct {
	filter      MetricFilter
	points      map[seriesRow][]spec.Point
	origins     map[seriesRow]wire.Origin // the best so far
	scriptNames map[string]bool
	probeSteps  rankSteps
}

// add takes the points that the filter may select.
func (found *rankSeries) add(kind segmentKind, attempt int, piece Piece) error {
	f := found.filter
	if piece.Rank != *f.Rank {
		return nil
	}
	list, err := piece.values()
	if err != nil {
		return err
	}
	probe := kind == probeSegment
	if probe {
		measured := make([]spec.Series, len(list))
		for i, s := range list {
			measured[i].Points = s.Points // They are renumbered in place.
		}
		found.probeSteps.renumber(stepCounter{attempt, piece.Counter}, measured)
	}
	if f.Attempt != 0 && attempt != f.Attempt {
		return nil
	}
	for _, s := range list {
		key := seriesRow{Name: oneLine(s.Name), Rank: piece.Rank, Attempt: attempt, Probe: probe}
		if !probe {
			found.scriptNames[key.Name] = true
		}
		origin := wire.Origin{Source: s.Source, Label: s.Label, Alias: s.Alias, Counted: s.Counted}
		if !probe && (!f.selects(key.Name) || !found.claim(key, origin)) {
			continue
		}
		for _, point := range s.Points {
			if point.Step >= f.FromStep && point.Step <= f.ToStep {
				found.points[key] = append(found.points[key], point)
			}
		}
	}
	return nil
}

// claim reports whether an origin is the best that a series has had. If it is better, the earlier points go.
func (found *rankSeries) claim(key seriesRow, origin wire.Origin) bool {
	if best, known := found.origins[key]; known && origin != best {
		if runlog.CompareOrigins(origin, best) > 0 {
			return false
		}
		delete(found.points, key)
	}
	found.origins[key] = origin
	return true
}

func (f MetricFilter) selects(name string) bool {
	return len(f.Names) == 0 || slices.Contains(f.Names, name)
}

// describe keeps the first value of each step.
func (found *rankSeries) describe() []spec.Series {
	list := make([]spec.Series, 0, len(found.points))
	for key, points := range found.points {
		for key.Probe && found.scriptNames[key.Name] {
			key.Name = spec.ProbePrefix + key.Name
		}
		if !found.filter.selects(key.Name) {
			continue
		}
		points = runlog.FirstOfEachStep(points)
		if found.filter.MaxPoints > 0 {
			points = series.Thin(points, found.filter.MaxPoints)
		}
		list = append(list, key.describe(points))
	}
	slices.SortFunc(list, func(a, b spec.Series) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt))
	})
	return list
}
