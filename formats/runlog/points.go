package runlog

import "ringside/spec"

// UnknownRank is the world rank of a point whose line or record states none.
const UnknownRank = -1

// Emit takes one point of a series. Several ranks may report a step, so it may come more than once.
type Emit func(series string, worldRank int, point spec.Point)

// Points gathers series of the whole run, with one point for each step.
type Points struct {
	Series []spec.Series
	Count  int
	places map[string]int
}

// Limits on what is read from one log, or from one frame of a live one.
const (
	MaxSeries = 200
	MaxPoints = 4_000_000
)

// Add is an [Emit]. It drops a point that is not beyond the last of its series.
func (p *Points) Add(name string, _ int, point spec.Point) {
	place, known := p.places[name]
	if !known && len(p.Series) >= MaxSeries || p.Count >= MaxPoints {
		return
	}
	if !known {
		if p.places == nil {
			p.places = map[string]int{}
		}
		place, p.places[name] = len(p.Series), len(p.Series)
		p.Series = append(p.Series, spec.Series{Name: name})
	}
	if s := &p.Series[place]; !known || point.Step > s.Points[len(s.Points)-1].Step {
		s.Points, p.Count = append(s.Points, point), p.Count+1
	}
}
