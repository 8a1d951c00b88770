package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
)

// Stream is what one stream of one process last had of the series that checks name.
type Stream struct {
	Process int
	// Log says that it is the printed output, and not records.
	Log bool
	// Ranks is how many world ranks the process has.
	Ranks int
	// Last has origins that [runlog.InProcess] has completed.
	Last runlog.LastValues
}

// Measured is the last point of each rank in one of the probe's series, such as step_time.
type Measured struct {
	Series []spec.Series
	// Partial says that some rank's last point may be missing.
	Partial bool
}

// lastValue is one value that a metric check judges.
type lastValue struct {
	spec.Point
	// where completes "5 at step 10", and may be empty.
	where string
	rank  int // or wire.UnknownRank
}

func bounds(e *spec.MetricExpectation) string {
	switch {
	case e.Min == nil:
		return fmt.Sprintf("at most %g", *e.Max)
	case e.Max == nil:
		return fmt.Sprintf("at least %g", *e.Min)
	}
	return fmt.Sprintf("from %g to %g", *e.Min, *e.Max)
}

// metric judges the last value of every rank that reported a series, and describes the worst.
func (r *Results) metric(e *spec.MetricExpectation) (passed bool, detail string) {
	values, lost := r.reportedValues(e.Name)
	values = append(values, lastOfSeries(r.Series, e.Name)...)
	if measured := r.Measured[e.Name]; len(values) == 0 && lost == "" { // The name is the probe's only if the script does not use it.
		values = lastOfSeries(measured.Series, e.Name)
		if measured.Partial {
			lost = "nothing to measure: some rank's last " + e.Name + " may be among the probe's values that were dropped"
		}
	}
	if len(values) == 0 {
		return false, cmp.Or(lost, "nothing to measure: the run reported no "+e.Name)
	}
	worst := slices.MinFunc(values, func(a, b lastValue) int { return cmp.Compare(margin(e, a.Value), margin(e, b.Value)) })
	passed = margin(e, worst.Value) >= 0
	if passed && lost != "" {
		return false, lost
	}
	detail = fmt.Sprintf("%.6g at step %d%s", float64(worst.Value), worst.Step, worst.where)
	ranks, failing := map[int]bool{}, map[int]bool{}
	for _, value := range values {
		if value.rank == wire.UnknownRank {
			continue
		}
		ranks[value.rank] = true
		if margin(e, value.Value) < 0 {
			failing[value.rank] = true
		}
	}
	switch {
	case len(failing) > 1:
		detail += fmt.Sprintf("; %d of the %d ranks that report it fail", len(failing), len(ranks))
	case len(ranks) > 1 && worst.rank != wire.UnknownRank:
		detail += fmt.Sprintf(", the worst of %d ranks", len(ranks))
	}
	return passed, detail
}

// margin is how far a value lies within the bounds. It is negative outside them, and least for one that is not finite.
func margin(e *spec.MetricExpectation, value spec.Float) float64 {
	if !value.IsFinite() {
		return math.Inf(-1)
	}
	within := math.Inf(1)
	if e.Min != nil {
		within = float64(value) - *e.Min
	}
	if e.Max != nil {
		within = min(within, *e.Max-float64(value))
	}
	return within
}

// lastOfSeries has the last values of those series that came by no stream: posted ones, built-in ranks' and the probe's.
func lastOfSeries(list []spec.Series, name string) []lastValue {
	var values []lastValue
	for _, s := range list {
		if s.Name != name || len(s.Points) == 0 || s.Source != "" {
			continue
		}
		value := lastValue{rank: wire.UnknownRank}
		if s.Rank != nil {
			value.rank = *s.Rank
			value.where = fmt.Sprintf(" on rank %d", *s.Rank)
		}
		if s.Probe {
			value.where += ", as the probe measured it"
		}
		for _, point := range s.Points {
			if point.Step == s.Points[len(s.Points)-1].Step {
				value.Point = point
				values = append(values, value)
			}
		}
	}
	return values
}

// streamLast is an entry of a stream.
type streamLast struct {
	*runlog.Last
	stream *Stream
}

// isOfSeveralRanks reports whether the last step has the values of ranks that cannot be told apart.
func (l streamLast) isOfSeveralRanks() bool {
	guessed := l.Origin.Alias != "" || l.Origin.Counted
	return l.Origin.WorldRank == wire.UnknownRank && l.stream.Ranks > 1 && l.Count > 1 && !guessed
}

// reportedValues has the last values in the ranks' output. lost says why they may not be all, if so.
func (r *Results) reportedValues(name string) (values []lastValue, lost string) {
	const lostOutput = "nothing to measure: %s's last %s may be in output that was dropped or unreadable"
	recorded := map[int]bool{} // the processes whose records have the series
	for _, last := range r.lastOfEachRank(name) {
		recorded[last.Origin.Process] = recorded[last.Origin.Process] || !last.stream.Log
		if last.Stale && lost == "" {
			lost = fmt.Sprintf(lostOutput, describeReporter(last.Origin), name)
		}
		where := ""
		if last.Origin.WorldRank != wire.UnknownRank || last.stream.Ranks > 1 {
			where = " on " + describeReporter(last.Origin)
		}
		if last.Restated {
			where += fmt.Sprintf(", if its %d values for that step are of its %[1]d ranks; state the rank or the epoch with each", last.Count)
		}
		for _, value := range []spec.Float{last.Low, last.High} {
			values = append(values, lastValue{spec.Point{Step: last.Step, Value: value}, where, last.Origin.WorldRank})
		}
	}
	// A gap in a log matters only for a series that some rank prints.
	printed := slices.ContainsFunc(r.Streams, func(s Stream) bool { return s.Log && s.Last[name] != nil && len(s.Last[name].ByOrigin) > 0 })
	for _, stream := range r.Streams {
		series := stream.Last[name]
		matters := !stream.Log || printed && !recorded[stream.Process]
		if lost == "" && series != nil && series.Lost && matters {
			lost = fmt.Sprintf(lostOutput, fmt.Sprint("process ", stream.Process), name)
		}
	}
	return values, lost
}

// lastOfEachRank lists the entries that count, by rank. Each rank counts by its best source.
// A worse one also counts if it is printed at a later step, as when a library did not flush its last values,
// or if it shows the values of several ranks that cannot be told apart.
func (r *Results) lastOfEachRank(name string) []streamLast {
	var all []streamLast
	for i := range r.Streams {
		if series := r.Streams[i].Last[name]; series != nil {
			for last := range maps.Values(series.ByOrigin) {
				all = append(all, streamLast{last, &r.Streams[i]})
			}
		}
	}
	slices.SortFunc(all, func(a, b streamLast) int {
		return cmp.Or(runlog.CompareReporters(a.Origin, b.Origin), runlog.CompareOrigins(a.Origin, b.Origin), cmp.Compare(b.Step, a.Step))
	})
	var counted, restated []streamLast
	var best streamLast
	for i, last := range all {
		if i == 0 || runlog.CompareReporters(best.Origin, last.Origin) != 0 {
			best = last
		}
		printedLater := last.Origin.Source == spec.SourcePrinted && best.Origin.Source.IsLibrary() && last.Step > best.Step
		switch {
		case last.Origin != best.Origin && !last.isOfSeveralRanks() && !printedLater:
		case !last.Restated:
			counted = append(counted, last)
		case last.Count == last.stream.Ranks:
			restated = append(restated, last)
		}
	}
	return append(counted, restated...)
}

func describeReporter(origin wire.Origin) string {
	switch {
	case origin.WorldRank != wire.UnknownRank:
		return fmt.Sprint("rank ", origin.WorldRank)
	case origin.Label != "":
		return fmt.Sprintf("[%s] of process %d", strings.TrimSpace(origin.Label), origin.Process)
	}
	return fmt.Sprint("process ", origin.Process)
}
