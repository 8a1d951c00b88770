package runlog

import (
	"fmt"

	"ringside/spec"
	"ringside/wire"
)

// LastValues has, for each series that a check names, what every origin in one stream reported last.
// It is part of the parser's state, so no quota or limit on stored values takes anything from it.
type LastValues map[string]*LastOfSeries

// LastOfSeries is one series' part of [LastValues].
type LastOfSeries struct {
	ByOrigin map[string]*Last `json:"by_origin,omitempty"`
	// Lost says that output which may have had a value was lost or unreadable, and that no value has come since.
	Lost bool `json:"lost,omitempty"`
}

// Last is the values that one origin reported for its highest step. There are several if ranks that cannot be told apart report it.
type Last struct {
	Origin wire.Origin `json:"origin"`
	Step   int64       `json:"step"`
	Low    spec.Float  `json:"low"`
	High   spec.Float  `json:"high"`
	Count  int         `json:"count"`
	// Stale says that later values may have been lost.
	Stale bool `json:"stale,omitempty"`
	// Restated marks a second entry, for a launcher's values that state no rank. It goes by the steps as they were stated,
	// since steps that seem to start again may be those of the next rank.
	Restated bool `json:"restated,omitempty"`
}

func (l *LastValues) of(name string) *LastOfSeries {
	if *l == nil {
		*l = LastValues{}
	}
	if (*l)[name] == nil {
		(*l)[name] = &LastOfSeries{}
	}
	return (*l)[name]
}

func (s *LastOfSeries) note(from wire.Origin, restated bool, point spec.Point) {
	s.Lost = false
	last := s.entry(from, restated)
	switch {
	case last.Count == 0 || point.Step > last.Step:
		last.Step = point.Step
		last.Low = point.Value
		last.High = point.Value
		last.Count = 1
		last.Stale = false
	case point.Step == last.Step:
		last.Low = min(last.Low, point.Value) // a NaN stays in both
		last.High = max(last.High, point.Value)
		last.Count++
	}
}

// noteUnlessKnown takes a value only from a rank that has reported no other.
func (s *LastOfSeries) noteUnlessKnown(from wire.Origin, point spec.Point) {
	for _, source := range spec.Sources {
		other := from
		other.Source = source
		if s.ByOrigin[lastKey(other, false)] != nil {
			return
		}
	}
	lost := s.Lost
	s.note(from, false, point)
	s.entry(from, false).Stale = lost
}

// entry finds or adds an origin's entry. Past the limit, new ranks share that of an unknown one.
func (s *LastOfSeries) entry(from wire.Origin, restated bool) *Last {
	key := lastKey(from, restated)
	if s.ByOrigin[key] == nil && len(s.ByOrigin) >= maxSources {
		from = wire.Origin{Source: from.Source, WorldRank: UnknownRank}
		key = lastKey(from, restated)
	}
	if s.ByOrigin == nil {
		s.ByOrigin = map[string]*Last{}
	}
	if s.ByOrigin[key] == nil {
		s.ByOrigin[key] = &Last{Origin: from, Restated: restated}
	}
	return s.ByOrigin[key]
}

func lastKey(from wire.Origin, restated bool) string {
	return fmt.Sprintf("%s,%d,%s,%s,%t,%t", from.Source, from.WorldRank, from.Label, from.Alias, from.Counted, restated)
}

// markStale does nothing to a nil series, which no check names.
func (s *LastOfSeries) markStale(from wire.Origin) {
	if s == nil {
		return
	}
	if last := s.ByOrigin[lastKey(from, false)]; last != nil {
		last.Stale = true
	}
}

func (s *LastOfSeries) lose() {
	s.Lost = true
	for _, last := range s.ByOrigin {
		last.Stale = true
	}
}
