// Package results reads a run's series and sweeps, and has package verdict judge them for the CLI and the dashboard.
package results

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/store/series"
	"ringside/verdict"
)

const (
	// progressPoints is enough for a sparkline.
	progressPoints = 48
	// markedPoints is how many points of each series are searched for marks. Thinning keeps values that are not finite.
	markedPoints = 1000
)

// Joined reads series with the attempts of each joined into one curve.
func Joined(r store.Reader, filter store.MetricFilter) ([]spec.Series, error) {
	attempts, err := r.Metrics(filter)
	if err != nil {
		return nil, fmt.Errorf("read series: %w", err)
	}
	return Join(attempts, filter.MaxPoints), nil
}

// Join makes one curve of each series' attempts. With maxPoints above 0, it thins each to that many points.
func Join(attempts []spec.Series, maxPoints int) []spec.Series {
	curves := verdict.JoinAttempts(attempts)
	if maxPoints > 0 {
		for i := range curves {
			curves[i].Points = series.Thin(curves[i].Points, maxPoints)
		}
	}
	return curves
}

// Series reads the series that a filter selects. For one world rank, it adds what that rank printed or
// recorded itself, unless a series of the same name was posted for it.
func Series(ctx context.Context, db *store.Store, filter store.MetricFilter) ([]spec.Series, error) {
	list, err := store.Get(ctx, db, func(r store.Reader) ([]spec.Series, error) { return r.Metrics(filter) })
	if err != nil {
		return nil, fmt.Errorf("read series: %w", err)
	}
	if filter.Rank == nil || *filter.Rank == store.WholeRun {
		return list, nil
	}
	own, err := db.RankValues(ctx, filter)
	if err != nil {
		return nil, fmt.Errorf("read rank %d's values: %w", *filter.Rank, err)
	}
	order := func(a, b spec.Series) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt))
	}
	list = append(list, own...)
	slices.SortStableFunc(list, order)
	return slices.CompactFunc(list, func(a, b spec.Series) bool { return order(a, b) == 0 }), nil
}

// Marks finds the steps from first to last that were not finite or were skipped, as of the cursor until.
// With no names wanted, it marks every series.
func Marks(r store.Reader, run *store.Run, wanted []string, until, first, last int64) (spec.MarkList, error) {
	names, err := r.NonfiniteSeries(run.ID)
	if err != nil {
		return spec.MarkList{}, fmt.Errorf("find the series that are not finite: %w", err)
	}
	isUnwanted := func(name string) bool { return len(wanted) > 0 && !slices.Contains(wanted, name) }
	names = slices.DeleteFunc(names, isUnwanted)
	names = append(names, spec.SeriesSkippedSteps, spec.SeriesNonfiniteGrads, spec.SeriesLossScale)
	// A skip shows as a rise in a count, so the step before the first is needed too.
	all, err := r.Metrics(store.MetricFilter{RunID: run.ID, Names: names, Rank: new(store.WholeRun),
		FromStep: first - 1, ToStep: last, Until: until, MaxPoints: markedPoints})
	if err != nil {
		return spec.MarkList{}, fmt.Errorf("read series: %w", err)
	}
	marks := slices.DeleteFunc(verdict.Marks(all), func(mark spec.Mark) bool { return mark.Step < first || isUnwanted(mark.Series) })
	return spec.MarkList{Marks: marks}, nil
}

// Progress reads how far those of the runs that exist have come.
func Progress(r store.Reader, ids []int64) (spec.ProgressList, error) {
	runs, err := r.RunsNumbered(ids)
	if err != nil {
		return spec.ProgressList{}, fmt.Errorf("read runs: %w", err)
	}
	list := spec.ProgressList{Runs: []spec.Progress{}}
	for i := range runs {
		progress, err := progressOf(r, &runs[i])
		if err != nil {
			return spec.ProgressList{}, fmt.Errorf("read run %d's progress: %w", runs[i].ID, err)
		}
		list.Runs = append(list.Runs, progress)
	}
	return list, nil
}

func progressOf(r store.Reader, run *store.Run) (spec.Progress, error) {
	until, err := r.Cursor(run.ID)
	if err != nil {
		return spec.Progress{}, err
	}
	loss, err := Joined(r, store.MetricFilter{RunID: run.ID, Names: []string{spec.SeriesLoss}, Rank: new(store.WholeRun),
		ToStep: math.MaxInt64, Until: until, MaxPoints: progressPoints})
	if err != nil {
		return spec.Progress{}, err
	}
	size, err := r.NewestRowSize(run)
	if err != nil {
		return spec.Progress{}, err
	}
	progress := spec.Progress{Run: store.FormatID(run.ID), Loss: []spec.Point{}, Size: size}
	if len(loss) > 0 {
		progress.Loss = loss[0].Points
	}
	return progress, nil
}
