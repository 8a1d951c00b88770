package runlog

import (
	"regexp"

	"ringside/spec"
)

// Watch says what a run's output is read for, beside failures.
type Watch struct {
	series bool
	// launcher says that one process's output may hold several world ranks'. slots is how many the run has room for.
	launcher bool
	slots    int
	// saved says that the log is from elsewhere, so any launcher may have labelled its lines.
	saved bool
	// checked has the names of the series that checks bound.
	checked []string

	pattern  *regexp.Regexp         // the user's own, for series
	extra    *regexp.Regexp         // the same, beside the common spellings
	expected map[int]*regexp.Regexp // by the index of a log expectation
	size     int
}

// NewPlainWatch is a watch without the spec's patterns. It compiles nothing.
func NewPlainWatch(s *spec.Spec) *Watch {
	return &Watch{series: !s.BuiltIn(), launcher: s.HasLauncher(), slots: s.Ranks(), checked: s.CheckedSeries()}
}

// NewWatch takes a spec that was valid when it was submitted. It leaves out patterns that are over today's limit.
func NewWatch(s *spec.Spec) *Watch {
	w := NewPlainWatch(s)
	size, fits := s.PatternSize()
	if !fits {
		return w
	}
	w.size = size
	if s.MetricsPattern != "" {
		w.pattern = regexp.MustCompile(s.MetricsPattern)
	}
	if s.ExtraPattern != "" {
		w.extra = regexp.MustCompile(s.ExtraPattern)
	}
	w.expected = map[int]*regexp.Regexp{}
	for i, e := range s.Expect {
		if e.Log != nil {
			w.expected[i] = regexp.MustCompile(e.Log.Pattern())
		}
	}
	return w
}

// Size is the size of the watch's patterns, in instructions.
func (w *Watch) Size() int { return w.size }

// HasPatterns reports whether the watch has any of the user's patterns.
func (w *Watch) HasPatterns() bool { return w.pattern != nil || w.extra != nil || len(w.expected) > 0 }
