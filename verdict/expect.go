package verdict

import (
	"cmp"
	"fmt"
	"maps"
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
	// Series need hold only the points of their last steps.
	Series []spec.Series
	// Streams has every rank's last values, of which a series of the whole run has only one rank's.
	Streams []Stream
	// Measured has the probe's series of single ranks, by the names that checks give them.
	Measured map[string]Measured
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
			*c = r.busbw(e.BusBW)
			c.Name = fmt.Sprintf("busbw at %s is at least %g GB/s", sizeWord(e.BusBW.Size), e.BusBW.Min)
		case e.Baseline != nil:
			*c = r.baseline(e.Baseline)
			c.Name = fmt.Sprintf("busbw at %s is at least %g of the baseline", sizeWord(e.Baseline.Size), e.Baseline.MinFraction)
		case e.Metric != nil:
			c.Name = "the last " + e.Metric.Name + " is " + bounds(e.Metric)
			c.Passed, c.Detail = r.metric(e.Metric)
		case e.Log != nil:
			c.Name, c.Passed, c.Detail = r.log(e.Log, i)
		}
		c.Name = cmp.Or(e.Name, c.Name)
		if why := r.rulesOut(&e); why != "" {
			*c = spec.Check{Name: c.Name, Passed: true, Skipped: true, Detail: "not applicable: " + why}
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
