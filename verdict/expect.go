package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"ringside/spec"
)

// Results is what a run's expectations are checked against.
type Results struct {
	// Labels has each node's labels, by its name.
	Labels map[string]map[string]string
	Sweeps []spec.Sweep
	// Layout is what the run took. It is zero for a saved log.
	Layout Layout
	// Earlier has, by a sweep's index, the sweeps of its shape from earlier runs that passed.
	Earlier map[int][]spec.Sweep
	// Series need hold only their last points.
	Series []spec.Series
	// Matches has the first line that a log expectation matched, by its index. Printed says that there was any output.
	Matches map[int]string
	Printed bool
	// PatternsUnread says that the output was not matched against the patterns.
	PatternsUnread bool
	// LastLineUnread says that a last line without a newline was not matched against them.
	LastLineUnread bool
}

// Judge turns each expectation into a check. One that finds nothing to measure fails.
func Judge(expect []spec.Expectation, r *Results) []spec.Check {
	checks := make([]spec.Check, len(expect))
	for i, e := range expect {
		c := &checks[i]
		switch {
		case e.BusBW != nil:
			c.Name = fmt.Sprintf("busbw at %s is at least %g GB/s", sizeWord(e.BusBW.Size), e.BusBW.Min)
			c.Passed, c.Detail = r.busbw(e.BusBW)
		case e.Baseline != nil:
			c.Name = fmt.Sprintf("busbw at %s is at least %g of the baseline", sizeWord(e.Baseline.Size), e.Baseline.MinFraction)
			c.Passed, c.Detail = r.baseline(e.Baseline)
		case e.Metric != nil:
			c.Name = "the last " + e.Metric.Name + " is " + bounds(e.Metric)
			c.Passed, c.Detail = r.metric(e.Metric)
		case e.Log != nil:
			c.Name, c.Passed, c.Detail = r.log(e.Log, i)
		}
		c.Name = cmp.Or(e.Name, c.Name)
		if why := r.rulesOut(&e); why != "" {
			c.Passed = true
			c.Skipped = true
			c.Detail = "not applicable: " + why
		}
	}
	return checks
}

// rulesOut says why an expectation does not apply, or is empty if its `when` holds on every node.
func (r *Results) rulesOut(e *spec.Expectation) string {
	applies := e.Condition()
	for _, node := range slices.Sorted(maps.Keys(r.Labels)) {
		if !applies(r.Labels[node]) {
			var wanted []string
			for _, key := range slices.Sorted(maps.Keys(e.When)) {
				wanted = append(wanted, key+"="+e.When[key])
			}
			return node + " is not labelled " + strings.Join(wanted, ", ")
		}
	}
	return ""
}

// Median gives the median of a list, which must not be empty.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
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

// seriesNamed gives the whole run's series of a name, or each rank's if there is none.
func (r *Results) seriesNamed(name string) []spec.Series {
	var ofRanks []spec.Series
	for _, s := range r.Series {
		if s.Name != name || len(s.Points) == 0 {
			continue
		}
		if s.Rank == nil {
			return []spec.Series{s}
		}
		ofRanks = append(ofRanks, s)
	}
	return ofRanks
}

func (r *Results) metric(e *spec.MetricExpectation) (passed bool, detail string) {
	detail = "nothing to measure: the run reported no " + e.Name
	for _, s := range r.seriesNamed(e.Name) {
		last := s.Points[len(s.Points)-1]
		value := float64(last.Value)
		detail = fmt.Sprintf("%.6g at step %d", value, last.Step)
		if s.Rank != nil {
			detail += fmt.Sprintf(" on rank %d", *s.Rank)
		}
		if s.Probe {
			detail += ", as the probe measured it"
		}
		passed = !math.IsInf(value, 0) && (e.Min == nil || value >= *e.Min) && (e.Max == nil || value <= *e.Max)
		if !passed {
			break
		}
	}
	return passed, detail
}

func (r *Results) log(e *spec.LogExpectation, index int) (name string, passed bool, detail string) {
	name = "the log has " + e.Match
	if e.Match == "" {
		name = "the log has no " + e.Absent
	}
	switch line, matched := r.Matches[index]; {
	case matched:
		return name, e.Match != "", line
	case r.PatternsUnread:
		return name, false, fmt.Sprintf("nothing to measure: the run's patterns compile to more than the limit of %d instructions", spec.MaxPatternSize)
	case r.LastLineUnread:
		return name, false, "the patterns are too large to match against a rank's last line, which has no end; end it with a newline, or simplify them"
	case !r.Printed:
		return name, false, "nothing to measure: no rank printed anything"
	}
	return name, e.Match == "", "no line matches " + e.Pattern()
}
