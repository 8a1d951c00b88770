package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gorm.io/gorm"

	"ringside/spec"
	"ringside/verdict"
)

// maxMeasuredBytes bounds the search for a rank that has not measured a series lately. It may never have.
const maxMeasuredBytes = 256 << 20

// LastMeasured reads each rank's last point of the probe's per-rank series, for those that a run's checks name.
// The steps are as the rank's last process counted them.
func (s *Store) LastMeasured(ctx context.Context, run *Run) (map[string]verdict.Measured, error) {
	byName := map[string]verdict.Measured{}
	for _, name := range run.Spec.CheckedSeries() {
		if !slices.Contains(spec.ProbeRankSeries, stripProbePrefixes(name)) {
			continue
		}
		last, cut, err := s.lastProbePoints(ctx, run, stripProbePrefixes(name))
		if err != nil {
			return nil, fmt.Errorf("read the ranks' last %s: %w", name, err)
		}
		var measured verdict.Measured
		steps := map[int64]bool{}
		for _, rank := range slices.Sorted(maps.Keys(last)) {
			measured.Series = append(measured.Series, spec.Series{Name: name, Rank: &rank, Probe: true, Points: []spec.Point{last[rank]}})
			steps[last[rank].Step] = true
		}
		allEndAlike := len(last) >= run.Spec.Ranks() && len(steps) == 1
		dropped := run.HasWarningLike(spec.Cause{Code: spec.CauseProbeSeriesDropped})
		measured.Partial = len(last) > 0 && (cut || dropped && !allEndAlike)
		byName[name] = measured
	}
	return byName, nil
}

// lastProbePoints reads the current attempt's values, newest first, until it has a point of each rank. cut says that it gave up.
func (s *Store) lastProbePoints(ctx context.Context, run *Run, name string) (byRank map[int]spec.Point, cut bool, err error) {
	segments := paged(func(last *segment) *gorm.DB {
		query := s.reader(ctx).segmentsOf(run.ID, probeSegment, nil).Where("attempt = ?", run.Attempt).Order("first_seq DESC")
		if last != nil {
			query = query.Where("first_seq < ?", last.FirstSeq)
		}
		return query
	})
	byRank = map[int]spec.Point{}
	size := 0
	for seg, err := range segments {
		if err != nil {
			return nil, false, err
		}
		pieces, err := s.pieces(ctx, seg)
		if err != nil {
			return nil, false, err
		}
		for _, piece := range slices.Backward(pieces) {
			size += len(piece.Data)
			if err := noteLastPoint(byRank, piece, name); err != nil {
				return nil, false, err
			}
		}
		if len(byRank) >= run.Spec.Ranks() {
			break
		}
		if size > maxMeasuredBytes {
			return byRank, true, nil
		}
	}
	return byRank, false, nil
}

// noteLastPoint takes a piece's last point of a name, unless its rank has one already.
func noteLastPoint(byRank map[int]spec.Point, piece Piece, name string) error {
	if _, known := byRank[piece.Rank]; known {
		return nil
	}
	list, err := piece.values()
	if err != nil {
		return err
	}
	for _, s := range list {
		if s.Name == name && len(s.Points) > 0 {
			byRank[piece.Rank] = s.Points[len(s.Points)-1]
		}
	}
	return nil
}
