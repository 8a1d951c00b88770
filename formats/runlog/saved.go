package runlog

import (
	"encoding/json"
	"io"
	"slices"

	"ringside/formats/nccltests"
	"ringside/formats/textfile"
	"ringside/formats/trainlog"
	"ringside/spec"
	"ringside/wire"
)

// MaxPoints bounds the points that are kept of one saved log.
const MaxPoints = 4_000_000

// Saved is what was read from a whole log that was saved elsewhere.
type Saved struct {
	Reading
	Series []spec.Series
	Sweeps []spec.Sweep
	// Problems has the lines that were left out, or are ambiguous.
	Problems textfile.Problems
	// Dropped is the warning that a limit left out some names or points.
	Dropped *spec.Cause

	watch      *Watch
	alwaysKept []string
	curves     Curves
	points     int
}

// NewSaved prepares to read saved output, for the checks and the pattern of a valid spec.
func NewSaved(s *spec.Spec) *Saved {
	watch := NewWatch(s)
	watch.series = true
	watch.launcher = true
	watch.saved = true
	return &Saved{watch: watch, alwaysKept: AlwaysKept(s)}
}

// ReadSaved reads a saved log as a live run's is read.
func ReadSaved(r io.Reader, s *spec.Spec) (*Saved, error) {
	saved := NewSaved(s)
	var tables nccltests.Reader
	err := textfile.Scan(r, func(line textfile.Line) {
		saved.line(line, saved.watch, saved.add)
		tables.Line(line)
	})
	if err != nil {
		return nil, err
	}
	saved.releaseHeld(saved.watch, saved.add)
	saved.Sweeps, saved.Problems = tables.Finish()
	saved.Finish()
	return saved, nil
}

// AddLogged takes the next record of a logging library's file.
func (s *Saved) AddLogged(logged wire.Logged) {
	record, from := trainlog.RecordOf(logged)
	var evidence []byte
	for _, value := range logged.Values {
		if !value.IsFinite() {
			evidence, _ = json.Marshal(logged) // it always encodes
			break
		}
	}
	s.record(record, from, evidence, s.watch, s.add)
}

// Finish fills in Series.
func (s *Saved) Finish() {
	for _, curve := range s.curves.List {
		s.Series = append(s.Series, spec.Series{Name: curve.Name, Points: curve.Points})
	}
	if s.Dropped != nil {
		s.Problems.Addf(0, "%s", s.Dropped.Evidence)
	}
}

// add is an [Emit] that keeps to the limits.
func (s *Saved) add(name string, from wire.Origin, point spec.Point) {
	_, known := s.curves.indexes[name]
	if !known && len(s.curves.List) >= MaxSeries && !slices.Contains(s.alwaysKept, name) {
		s.drop(TooManySeries(name))
		return
	}
	// The loss has as much room again, so that other series cannot crowd it out.
	if s.points >= MaxPoints && (name != spec.SeriesLoss || s.points >= 2*MaxPoints) {
		s.drop(tooManyPoints)
		return
	}
	if !from.Source.IsLibrary() {
		from.Label = "" // A host's or a pid's label may change when the job restarts.
	}
	if curve := s.curves.claim(name, from); curve != nil {
		before := len(curve.Points)
		curve.extend(point)
		s.points += len(curve.Points) - before
	}
}

var tooManyPoints = spec.Cause{
	Code:     spec.CauseSeriesDropped,
	Evidence: "it has more than 4,000,000 points, so the later ones are not charted",
	Advice:   "Checks still see the last values. To chart the rest, import the file in parts.",
}

func (s *Saved) drop(warning spec.Cause) {
	if s.Dropped == nil {
		s.Dropped = &warning
	}
}
