package verdict

import "ringside/spec"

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

// Add is a [trainlog.Emit]. It drops a point that is not beyond the last of its series.
func (p *Points) Add(name string, point spec.Point) {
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
