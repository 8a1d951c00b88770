package spec

import (
	"fmt"
	"regexp"
	"strings"
)

// Expectation is one thing that a run's results must show. It becomes a [Check].
// One of its kinds is set.
type Expectation struct {
	Name     string               `json:"name,omitempty" maxLength:"200" doc:"The check's name. Default: what it asks."`
	BusBW    *BusBWExpectation    `json:"busbw,omitempty" doc:"In-place bus bandwidth at one size."`
	Log      *LogExpectation      `json:"log,omitempty" doc:"A line that some rank must print, or that none may."`
	Metric   *MetricExpectation   `json:"metric,omitempty" doc:"The last value of a series, on every rank that reports it."`
	Baseline *BaselineExpectation `json:"baseline,omitempty" doc:"Bus bandwidth against earlier passing runs of the same shape."`
	When     map[string]string    `json:"when,omitempty" doc:"Labels that the nodes must have for the check to apply. A value may hold * and ?, and choices between |."`
}

// BusBWExpectation is a floor under a sweep's bandwidth.
type BusBWExpectation struct {
	Size Size    `json:"size,omitempty" minimum:"1" doc:"The row's size. Default: the largest."`
	Min  float64 `json:"min" minimum:"0" doc:"GB/s."`
}

// LogExpectation looks at each line that ranks print. One field is set.
type LogExpectation struct {
	Match  string `json:"match,omitempty" maxLength:"1000" doc:"A regular expression that some line must match."`
	Absent string `json:"absent,omitempty" maxLength:"1000" doc:"A regular expression that no line may match."`
}

// Pattern is the regular expression, whichever way it is meant.
func (e *LogExpectation) Pattern() string { return e.Match + e.Absent }

// MetricExpectation bounds the last value of a series, on every rank that reports it.
type MetricExpectation struct {
	Name string   `json:"name" doc:"The series, such as loss."`
	Min  *float64 `json:"min,omitempty" doc:"The least that passes."`
	Max  *float64 `json:"max,omitempty" doc:"The most that passes."`
}

// CheckedSeries lists the names of the series that the spec's expectations bound.
func (s *Spec) CheckedSeries() []string {
	var names []string
	for _, e := range s.Expect {
		if e.Metric != nil {
			names = append(names, e.Metric.Name)
		}
	}
	return names
}

// BaselineExpectation is a floor that earlier runs set.
type BaselineExpectation struct {
	Size        Size    `json:"size,omitempty" minimum:"1" doc:"The row's size. Default: the largest."`
	MinFraction float64 `json:"min_fraction" minimum:"0" maximum:"10" doc:"The smallest fraction of the earlier runs' median that passes."`
}

// AppliesTo reports whether a node with these labels meets the expectation's when.
func (e *Expectation) AppliesTo(labels map[string]string) bool { return e.Condition()(labels) }

// Condition is [Expectation.AppliesTo] for many nodes. It caches the result for each label value.
func (e *Expectation) Condition() func(labels map[string]string) bool {
	glob := strings.NewReplacer(`\*`, ".*", `\?`, ".", `\|`, "|")
	met := map[[2]string]bool{}
	return func(labels map[string]string) bool {
		for key, want := range e.When {
			value, labelled := labels[key]
			label := [2]string{key, value}
			if _, judged := met[label]; !judged {
				met[label], _ = regexp.MatchString("^(?s:"+glob.Replace(regexp.QuoteMeta(want))+")$", value) // everything else in the pattern is quoted
			}
			if !labelled || !met[label] {
				return false
			}
		}
		return true
	}
}

const (
	maxExpectations = 100
	maxWhenBytes    = 2000
)

func (s *Spec) validateExpect(p *problems) {
	if len(s.Expect) > maxExpectations {
		p.add("expect", "has %d entries; use at most %d", len(s.Expect), maxExpectations)
	}
	for i, e := range s.Expect {
		field := fmt.Sprintf("expect[%d]", i)
		if size := len(fmt.Sprint(e.When)); size > maxWhenBytes {
			p.add(field+".when", "has %d bytes of labels and values; use at most %d", size, maxWhenBytes)
		}
		kinds := 0
		for _, given := range []bool{e.BusBW != nil, e.Log != nil, e.Metric != nil, e.Baseline != nil} {
			if given {
				kinds++
			}
		}
		switch {
		case kinds != 1:
			p.add(field, "must have exactly one of busbw, log, metric and baseline; start each check with its own dash")
		case e.Log != nil && (e.Log.Match == "") == (e.Log.Absent == ""):
			p.add(field+".log", "must have either match or absent")
		case e.Metric != nil && e.Metric.Min == nil && e.Metric.Max == nil:
			p.add(field+".metric", "needs min, max or both")
		}
	}
}
