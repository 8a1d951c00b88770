// Package runlog parses what a run prints and records: its series, its failures and the lines that its spec expects.
// It states what the output shows, and package verdict judges that.
package runlog

import (
	"bytes"
	"fmt"
	"regexp"

	"ringside/formats/textfile"
	"ringside/formats/trainlog"
	"ringside/spec"
)

// Watch is what a run's output is read for, beside causes.
type Watch struct {
	series   bool
	pattern  *regexp.Regexp         // the user's own, for series
	expected map[int]*regexp.Regexp // by the index of a log expectation
	size     int
}

// NewWatch takes a spec that was valid when it was submitted. It leaves out patterns that are over today's limit.
func NewWatch(s *spec.Spec) *Watch {
	w := &Watch{series: !s.BuiltIn(), expected: map[int]*regexp.Regexp{}}
	size, fits := s.PatternSize()
	if !fits {
		return w
	}
	w.size = size
	if s.MetricsPattern != "" {
		w.pattern = regexp.MustCompile(s.MetricsPattern)
	}
	for i, e := range s.Expect {
		if e.Log != nil {
			w.expected[i] = regexp.MustCompile(e.Log.Pattern())
		}
	}
	return w
}

// Size is that of its patterns, in instructions.
func (w *Watch) Size() int { return w.size }

// HasPatterns reports whether the user has given any.
func (w *Watch) HasPatterns() bool { return w.pattern != nil || len(w.expected) > 0 }

// Reading is all that has been learned from one stream of one process. The zero value is ready, and it survives JSON.
type Reading struct {
	Lines    textfile.Splitter `json:"lines"`
	Failures Failures          `json:"signs"`
	Train    trainlog.Reader   `json:"train"`
	Records  trainlog.Records  `json:"records"`

	// Matches has the first line that each log expectation matched.
	Matches map[int]string `json:"matches,omitempty"`
	// Table says that nccl-tests printed a table.
	Table bool `json:"table,omitempty"`
	// Nonfinite is the first NaN or infinity that matters, and Unreadable the first bad line of a metrics file.
	Nonfinite  *spec.Cause `json:"nonfinite,omitempty"`
	Unreadable *spec.Cause `json:"unreadable,omitempty"`

	Overflows    int   `json:"overflows,omitempty"` // steps in a row whose gradient norm was not finite
	OverflowStep int64 `json:"overflow_step,omitempty"`
	LossStep     int64 `json:"loss_step,omitempty"`
	Outlived     int   `json:"outlived,omitempty"` // steps since the output first showed a failure
}

const (
	// routineOverflows is more than a loss scale of 2^32 needs to come down, with hysteresis.
	routineOverflows = 50
	// stepsToOutlive is more than other ranks print after one of theirs has failed.
	stepsToOutlive = 3
)

// Write takes the next bytes of a process's output. emit may be nil if the watch reads no series.
func (r *Reading) Write(chunk []byte, w *Watch, emit Emit) {
	r.Lines.Write(chunk, func(line textfile.Line) { r.line(line, w, &r.Train, emit) })
}

// Flush reads a last line that has no end.
func (r *Reading) Flush(w *Watch, emit Emit) {
	r.Lines.Flush(func(line textfile.Line) { r.line(line, w, &r.Train, emit) })
}

func (r *Reading) line(line textfile.Line, w *Watch, train *trainlog.Reader, emit Emit) {
	r.Failures.Line(line)
	for i, pattern := range w.expected {
		if _, matched := r.Matches[i]; !matched && pattern.Match(line.Text) {
			if r.Matches == nil {
				r.Matches = map[int]string{}
			}
			r.Matches[i] = textfile.Excerpt(line.Text)
		}
	}
	if w.series {
		r.Table = r.Table || bytes.Contains(line.Text, []byte("busbw"))
		train.Line(line.Text, w.pattern, func(name string, p spec.Point) {
			r.observe(name, p, line)
			emit(name, UnknownRank, p)
		})
	}
}

// WriteRecords takes the next bytes of a process's RINGSIDE_METRICS file.
func (r *Reading) WriteRecords(chunk []byte, emit Emit) {
	r.Lines.Write(chunk, func(line textfile.Line) {
		problem := r.Records.Line(line.Text, func(name string, p spec.Point) {
			r.observe(name, p, textfile.Line{Text: line.Text})
			emit(name, UnknownRank, p)
		})
		if line.Cut {
			problem = fmt.Sprintf("is longer than %viB", spec.Size(textfile.MaxLineBytes))
		}
		if problem != "" && r.Unreadable == nil {
			r.Unreadable = &spec.Cause{
				Code: spec.CauseBadInput, Evidence: fmt.Sprintf("line %d of RINGSIDE_METRICS %s: %s", line.Number, problem, textfile.Excerpt(line.Text)),
				Advice: `Such lines are skipped. Write one object on each line, as in {"step": 3, "loss": 0.25}.`,
			}
		}
	})
}

func (r *Reading) observe(name string, p spec.Point, line textfile.Line) {
	finite := p.Value.IsFinite()
	found := func(code, advice string) {
		if r.Nonfinite == nil {
			prefix, text := textfile.CutPrefix(line.Text)
			r.Nonfinite = &spec.Cause{Code: code, Rank: prefix.Rank, Step: &p.Step, Line: line.Number, Evidence: textfile.Excerpt(text), Advice: advice}
		}
	}
	switch {
	case name == spec.SeriesLoss && !finite:
		found(spec.CauseNonfiniteLoss, "Lower the learning rate, check that step's data, and resume from an earlier checkpoint. If it is always the same rank, test its GPU.")
	case name == spec.SeriesLoss && p.Step > r.LossStep:
		if r.LossStep = p.Step; r.Failures.Cause() != nil {
			if r.Outlived++; r.Outlived >= stepsToOutlive {
				r.Failures.Forget()
				r.Outlived = 0
			}
		}
	case name == spec.SeriesGradNorm && finite:
		r.Overflows = 0
	case name == spec.SeriesGradNorm && (r.Overflows == 0 || p.Step > r.OverflowStep):
		if r.Overflows, r.OverflowStep = r.Overflows+1, p.Step; r.Overflows >= routineOverflows {
			found(spec.CauseNonfiniteGradient, fmt.Sprintf("The gradient norm was not finite %d times in a row, which loss scaling does not explain. "+
				"Lower the learning rate or use bf16, and resume from an earlier checkpoint.", routineOverflows))
		}
	}
}

// Warnings are what a rank's reading shows that does not by itself end its run.
func (r *Reading) Warnings(rank int, node string) []spec.Cause {
	warnings := r.Failures.Warnings()
	for _, cause := range []*spec.Cause{r.Nonfinite, r.Unreadable} {
		if cause != nil {
			warnings = append(warnings, *cause)
		}
	}
	for i := range warnings {
		warnings[i].Rank, warnings[i].Node = &rank, node
	}
	return warnings
}
