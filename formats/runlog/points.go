package runlog

import (
	"cmp"
	"slices"

	"ringside/spec"
)

// UnknownRank is the world rank of a point whose line or record states none.
const UnknownRank = -1

// Emit takes one point of a series. Several ranks may report a step, so it may come more than once.
type Emit func(series string, worldRank int, point spec.Point)

// Limits on what is read from one saved log, or from one batch of a live one.
const (
	MaxSeries = 200
	MaxPoints = 4_000_000
)

// Points gathers the points that were read from one process, or from one saved log. The zero value is ready.
//
// In every series the steps rise strictly: a point that is not beyond the last of its series is left out.
type Points struct {
	// Series has a series for each name, with a nil Rank. Of the points for a step, it keeps the first.
	Series []spec.Series
	// ByRank has a series for each name and world rank. It has every point of Series, and also those
	// that Series left out because another rank reported the step first.
	//
	// Rank is the world rank that the line or the record stated, and nil if it stated none. Under
	// launch: per_rank it is always nil, since the process is the world rank whatever its output says.
	ByRank []spec.Series
	// Count is the number of points in Series.
	Count int

	// indexes and rankIndexes have the position of each series in Series and in ByRank.
	indexes     map[string]int
	rankIndexes map[rankSeries]int
	rankCount   int
}

type rankSeries struct {
	name      string
	worldRank int
}

// Add is an [Emit].
func (p *Points) Add(name string, worldRank int, point spec.Point) {
	if p.addToRun(name, point) {
		p.addToRank(name, worldRank, point)
	}
}

// addToRun reports false if a limit keeps the point out.
func (p *Points) addToRun(name string, point spec.Point) bool {
	if p.Count >= MaxPoints {
		return false
	}
	index, known := p.indexes[name]
	if !known {
		if len(p.Series) >= MaxSeries {
			return false
		}
		if p.indexes == nil {
			p.indexes = map[string]int{}
		}
		index = len(p.Series)
		p.indexes[name] = index
		p.Series = append(p.Series, spec.Series{Name: name})
	}
	if extend(&p.Series[index], point) {
		p.Count++
	}
	return true
}

func (p *Points) addToRank(name string, worldRank int, point spec.Point) {
	if p.rankCount >= MaxPoints {
		return
	}
	key := rankSeries{name, worldRank}
	index, known := p.rankIndexes[key]
	if !known {
		if p.rankIndexes == nil {
			p.rankIndexes = map[rankSeries]int{}
		}
		index = len(p.ByRank)
		p.rankIndexes[key] = index
		p.ByRank = append(p.ByRank, spec.Series{Name: name, Rank: rankOrNil(worldRank)})
	}
	if extend(&p.ByRank[index], point) {
		p.rankCount++
	}
}

// extend appends a point that is beyond the series' last, and reports whether it was.
func extend(series *spec.Series, point spec.Point) bool {
	if n := len(series.Points); n > 0 && point.Step <= series.Points[n-1].Step {
		return false
	}
	series.Points = append(series.Points, point)
	return true
}

func rankOrNil(worldRank int) *int {
	if worldRank == UnknownRank {
		return nil
	}
	return new(worldRank)
}

// FirstOfEachStep sorts points by step, in place, and keeps the first that was given for each.
func FirstOfEachStep(points []spec.Point) []spec.Point {
	slices.SortStableFunc(points, func(a, b spec.Point) int { return cmp.Compare(a.Step, b.Step) })
	return slices.CompactFunc(points, func(a, b spec.Point) bool { return a.Step == b.Step })
}
