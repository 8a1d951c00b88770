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
	"ringside/verdict/goodput"
)

// View is what is worked out from the stored points of series.
type View struct {
	// Joined makes one curve of each series' attempts.
	Joined bool
	// Smoothing is the weight of the past in a moving average, or 0 for none.
	Smoothing float64
	// Timed asks when each point was reported.
	Timed bool
}

// needsEveryPoint reports whether the answer depends on points that the filter leaves out.
// Where an attempt resumed, and so which points it replaced, may lie outside the filter's steps.
func (v View) needsEveryPoint(filter store.MetricFilter) bool {
	isZoomed := filter.FromStep > 0 || filter.ToStep < math.MaxInt64
	return v.Smoothing > 0 || v.Timed || (v.Joined && isZoomed)
}

// Chart reads the series that a filter selects, in a view. A step has the same values whichever steps
// and however many points are asked for.
func Chart(ctx context.Context, db *store.Store, filter store.MetricFilter, view View) ([]spec.Series, error) {
	if !view.needsEveryPoint(filter) {
		list, err := Series(ctx, db, filter)
		if err != nil || !view.Joined {
			return list, err
		}
		return Join(list, filter.MaxPoints), nil
	}
	charted := []spec.Series{}
	for _, names := range namesToReadTogether(filter) {
		whole := store.MetricFilter{RunID: filter.RunID, Names: names, Rank: filter.Rank, ToStep: math.MaxInt64, Until: filter.Until}
		list, err := Series(ctx, db, whole)
		if err != nil {
			return nil, err
		}
		for _, attempts := range byQuantity(list) {
			c := chart{View: view, filter: filter}
			if err := c.readClock(ctx, db, attempts); err != nil {
				return nil, fmt.Errorf("read the times of %s: %w", attempts[0].Name, err)
			}
			charted = append(charted, c.curves(attempts)...)
		}
	}
	return charted, nil
}

// namesToReadTogether has the run's own series read one by one, so that only one is in memory whole.
// A rank's are stored together.
func namesToReadTogether(filter store.MetricFilter) [][]string {
	if len(filter.Names) == 0 || (filter.Rank != nil && *filter.Rank != store.WholeRun) {
		return [][]string{filter.Names}
	}
	names := slices.Compact(slices.Sorted(slices.Values(filter.Names)))
	return slices.Collect(slices.Chunk(names, 1))
}

// byQuantity groups series, which are ordered by name, rank and attempt, into the attempts of each.
func byQuantity(list []spec.Series) [][]spec.Series {
	var groups [][]spec.Series
	for i, s := range list {
		if i == 0 || !s.SameQuantity(list[i-1]) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], s)
	}
	return groups
}

// chart works out the view of one series.
type chart struct {
	View
	filter store.MetricFilter
	// tracks has those that can time the series, by attempt.
	tracks  map[int]*goodput.Track
	started store.Time
}

// sample is a point, with the average of the history that led to it.
type sample struct {
	spec.Point
	attempt int
	average series.Average
}

// smoothed keeps a value that is not finite, so that it shows.
func (s sample) smoothed() spec.Float {
	if !s.Value.IsFinite() {
		return s.Value
	}
	return s.average.Mean()
}

func (c *chart) readClock(ctx context.Context, db *store.Store, attempts []spec.Series) error {
	if !c.Timed || attempts[0].Rank != nil {
		return nil
	}
	run, err := store.Get(ctx, db, func(r store.Reader) (*store.Run, error) { return r.Run(c.filter.RunID) })
	if err != nil || run.StartedAt == nil {
		return err
	}
	c.started = *run.StartedAt
	c.tracks, err = store.Get(ctx, db, func(r store.Reader) (map[int]*goodput.Track, error) {
		return r.StepTracks(run.ID, attempts[0].Name)
	})
	if err != nil {
		return err
	}
	for _, s := range attempts {
		track := c.tracks[s.Attempt]
		if track != nil && !track.Times(s.Points[0].Step, s.Points[len(s.Points)-1].Step) {
			delete(c.tracks, s.Attempt)
		}
	}
	return nil
}

// curves has one for each attempt, or one for all. An attempt's average goes on from the step at which it resumed,
// so that it is the same in both.
func (c *chart) curves(attempts []spec.Series) []spec.Series {
	var curves []spec.Series
	var history []sample
	for i, s := range attempts {
		resumed := stepsBefore(history, s.Points[0].Step)
		history = c.extend(history[:resumed], s)
		switch {
		case c.filter.Attempt == s.Attempt, c.filter.Attempt == 0 && !c.Joined:
			curves = append(curves, c.describe(s, history[resumed:]))
		case c.filter.Attempt == 0 && i == len(attempts)-1:
			curves = append(curves, c.describe(s, history))
		}
	}
	return slices.DeleteFunc(curves, func(s spec.Series) bool { return len(s.Points) == 0 })
}

func (c *chart) extend(history []sample, s spec.Series) []sample {
	var average series.Average
	if len(history) > 0 {
		average = history[len(history)-1].average
	}
	history = slices.Grow(history, len(s.Points))
	for _, point := range series.LastOfEachStep(s.Points) {
		average = average.With(point.Value, c.Smoothing)
		history = append(history, sample{Point: point, attempt: s.Attempt, average: average})
	}
	return history
}

// stepsBefore counts the samples that come before a step.
func stepsBefore(samples []sample, step int64) int {
	count, _ := slices.BinarySearchFunc(samples, step, func(s sample, step int64) int { return cmp.Compare(s.Step, step) })
	return count
}

// describe gives a series those of the samples that the filter selects.
func (c *chart) describe(s spec.Series, samples []sample) spec.Series {
	if c.filter.ToStep < math.MaxInt64 {
		samples = samples[:stepsBefore(samples, c.filter.ToStep+1)]
	}
	samples = c.thin(samples[stepsBefore(samples, c.filter.FromStep):])
	s.Points = make([]spec.Point, len(samples))
	for i, each := range samples {
		s.Points[i] = each.Point
		if c.Smoothing > 0 {
			s.Smoothed = append(s.Smoothed, each.smoothed())
		}
	}
	s.Seconds = c.seconds(samples)
	return s
}

// leastToShare is the fewest points of which half can still hold a line's ends and extremes.
const leastToShare = 16

// thin shares the points that are allowed between the extremes of the values and those of their average.
func (c *chart) thin(samples []sample) []sample {
	limit := c.filter.MaxPoints
	if limit == 0 || len(samples) <= limit {
		return samples
	}
	lines := []func(sample) spec.Float{func(s sample) spec.Float { return s.Value }}
	if c.Smoothing > 0 && limit >= leastToShare {
		lines = append(lines, sample.smoothed)
	}
	var kept []sample
	points := make([]spec.Point, len(samples))
	for _, valueOf := range lines {
		for i, s := range samples {
			points[i] = spec.Point{Step: s.Step, Value: valueOf(s)}
		}
		for _, point := range series.Thin(points, limit/len(lines)) {
			kept = append(kept, samples[stepsBefore(samples, point.Step)])
		}
	}
	slices.SortFunc(kept, func(a, b sample) int { return cmp.Compare(a.Step, b.Step) })
	return slices.CompactFunc(kept, func(a, b sample) bool { return a.Step == b.Step })
}

// seconds is when each sample was reported, from the run's start and to the microsecond. It is nil unless all are known.
func (c *chart) seconds(samples []sample) []float64 {
	var seconds []float64
	for _, s := range samples {
		track := c.tracks[s.attempt]
		if track == nil {
			return nil
		}
		elapsed := max(track.TimeOf(s.Step)-c.started.Moment(), 0)
		seconds = append(seconds, math.Round(elapsed*1e6)/1e6)
	}
	return seconds
}
