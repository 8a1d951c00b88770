package runlog

import (
	"io"

	"ringside/formats/nccltests"
	"ringside/formats/textfile"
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

// ReadSaved reads a saved log as a live run's is read, for the log checks and the pattern of a valid spec.
func ReadSaved(r io.Reader, s *spec.Spec) (*Saved, error) {
	var (
		saved  Saved
		points Points
		tables nccltests.Reader
	)
	watch := NewWatch(s)
	watch.series = true
	watch.launcher = true
	watch.saved = true
	add := func(name string, _ int, point spec.Point) { points.addToRun(name, point) }
	err := textfile.Scan(r, func(line textfile.Line) {
		saved.line(line, watch, add)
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
