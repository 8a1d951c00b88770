// Package runlog parses what a run prints and records: its series, its failures and the lines that its spec expects.
// It states what the output shows, and package verdict judges that.
package runlog

import (
	"ringside/formats/nccltests"
	"ringside/formats/textfile"
	"ringside/formats/trainlog"
	"ringside/spec"
)

// Reading is all that has been learned from one stream of one process. The zero value is ready.
// It is stored and shipped as JSON, so its keys must keep their spelling.
type Reading struct {
	Lines    textfile.Splitter `json:"lines,omitzero"`
	Failures Failures          `json:"signs,omitzero"`
	// Train counts the steps of the lines that do not say who printed them. Sources counts those of the others, by label.
	Train   trainlog.Reader             `json:"train,omitzero"`
	Sources map[string]*trainlog.Reader `json:"sources,omitempty"`
	Held    *heldLine                   `json:"held,omitempty"`
	// Records and RankRecords do the same for a RINGSIDE_METRICS file, and Logged for logged records, by source and rank.
	Records     trainlog.Records             `json:"records,omitzero"`
	RankRecords map[int]*trainlog.Records    `json:"rank_records,omitempty"`
	Logged      map[string]*trainlog.Records `json:"logged,omitempty"`
	// Last has the values for metric checks.
	Last LastValues `json:"last,omitempty"`

	// Matches has the first line that each log expectation matched.
	Matches map[int]string `json:"matches,omitempty"`
	// Table says that nccl-tests printed a table.
	Table bool `json:"table,omitempty"`
	// Nonfinite is the first NaN or infinity that matters.
	Nonfinite *Failure `json:"nonfinite,omitempty"`
	// Unreadable is the first bad record.
	Unreadable *Failure `json:"unreadable,omitempty"`

	// Overflows counts the steps in a row, up to OverflowStep, whose gradient norm was not finite.
	Overflows    int   `json:"overflows,omitempty"`
	OverflowStep int64 `json:"overflow_step,omitempty"`
	// LossStep is the last step with a finite loss. Outlived counts such steps since the output first showed a failure.
	LossStep int64 `json:"loss_step,omitempty"`
	Outlived int   `json:"outlived,omitempty"`

	// OnStep, if it is set, gets the step of each value.
	OnStep func(Step) `json:"-"`
}

// Write takes the next bytes of a process's output. emit may be nil if the watch reads no series.
func (r *Reading) Write(chunk []byte, w *Watch, emit Emit) {
	r.Lines.Write(chunk, func(line textfile.Line) { r.line(line, w, emit) })
}

// Flush reads a last line that has no end, and gives the points that waited for a later one.
func (r *Reading) Flush(w *Watch, emit Emit) {
	r.Lines.Flush(func(line textfile.Line) { r.line(line, w, emit) })
	r.releaseHeld(w, emit)
}

func (r *Reading) line(line textfile.Line, w *Watch, emit Emit) {
	r.Failures.Line(line)
	r.matchExpected(line, w)
	if !w.series {
		return
	}
	if nccltests.HeadsTable(line.Text) {
		r.Table = true
	}
	r.readSeries(line, w, emit)
}

// Gap says that some of the stream is missing here. The line that it has torn is dropped.
func (r *Reading) Gap(w *Watch) {
	r.Lines.Partial = nil
	for _, name := range w.checked {
		r.Last.of(name).lose()
	}
}

func (r *Reading) matchExpected(line textfile.Line, w *Watch) {
	for i, pattern := range w.expected {
		if _, matched := r.Matches[i]; matched || !pattern.Match(line.Text) {
			continue
		}
		if r.Matches == nil {
			r.Matches = map[int]string{}
		}
		r.Matches[i] = textfile.Excerpt(line.Text)
	}
}

// Warnings are what the reading shows that does not by itself end a run. rank and node are the process's.
// A later call may give a warning again without its world rank, once other ranks have shown the same.
func (r *Reading) Warnings(rank int, node string) []spec.Cause {
	warnings := r.Failures.Warnings()
	for _, failure := range []*Failure{r.Nonfinite, r.Unreadable} {
		if failure != nil {
			warnings = append(warnings, failure.Cause)
		}
	}
	for i := range warnings {
		warnings[i].Rank = new(rank)
		warnings[i].Node = node
	}
	return warnings
}
