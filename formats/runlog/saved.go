package runlog

import (
	"io"

	"ringside/formats/nccltests"
	"ringside/formats/textfile"
	"ringside/formats/trainlog"
	"ringside/spec"
)

// Saved is what was read from a whole log that was saved elsewhere.
type Saved struct {
	Reading
	Series []spec.Series
	Sweeps []spec.Sweep
	// Problems has the lines that were left out, or are ambiguous.
	Problems textfile.Problems
}

// maxSources bounds the processes of one log that are told apart.
const maxSources = 1 << 15

// ReadSaved reads a saved log as a live run's is read, for the log checks and the pattern of a valid spec.
func ReadSaved(r io.Reader, s *spec.Spec) (*Saved, error) {
	var (
		saved  Saved
		points Points
		tables nccltests.Reader
	)
	watch := NewWatch(s)
	watch.series = true
	sources := map[string]*trainlog.Reader{"": {}}
	err := textfile.Scan(r, func(line textfile.Line) {
		prefix, _ := textfile.CutPrefix(line.Text)
		if prefix.Label == textfile.LabelBare || sources[prefix.Source] == nil && len(sources) >= maxSources {
			prefix.Source = ""
		}
		if sources[prefix.Source] == nil {
			sources[prefix.Source] = &trainlog.Reader{}
		}
		saved.line(line, watch, sources[prefix.Source], points.Add)
		tables.Line(line)
	})
	if err != nil {
		return nil, err
	}
	saved.Series = points.Series
	saved.Sweeps, saved.Problems = tables.Finish()
	if points.Count >= MaxPoints {
		saved.Problems.Addf(0, "only its first %d points were read", MaxPoints)
	}
	return &saved, nil
}
