package runlog

import (
	"cmp"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

// Emit takes one point of a series. Several origins may report a step, so it may come more than once.
type Emit func(series string, from wire.Origin, point spec.Point)

// MaxSeries is how many names an attempt's curves may have, beside those that [AlwaysKept] lists.
const MaxSeries = 10_000

// AlwaysKept lists the names that no limit drops: those that tell of a NaN, and those of the spec's checks.
func AlwaysKept(s *spec.Spec) []string {
	return append(s.CheckedSeries(), spec.SeriesLoss, spec.SeriesGradNorm)
}

// TooManySeries is the warning that a name was the first past [MaxSeries].
func TooManySeries(name string) spec.Cause {
	return spec.Cause{
		Code:     spec.CauseSeriesDropped,
		Evidence: fmt.Sprintf("there are more than %d names of series, so %q and other new ones are not charted", MaxSeries, name),
		Advice:   "The loss and the series that checks name are always kept. Report fewer names, and put no step or id in a name.",
	}
}

// Curve is the points that one origin has for one name.
type Curve struct {
	Name   string
	Origin wire.Origin
	Points []spec.Point
}

// Curves keeps, for each name, the points of the origin that [CompareOrigins] puts first.
// So it ends the same in whatever order the origins take turns. The zero value is ready.
type Curves struct {
	// List is in the order in which the names first came. In each curve the steps rise strictly.
	List []Curve

	indexes map[string]int
}

// Add is an [Emit]. It leaves out a point that is not beyond the last of its curve.
func (c *Curves) Add(name string, from wire.Origin, point spec.Point) {
	if curve := c.claim(name, from); curve != nil {
		curve.extend(point)
	}
}

// AddColumns adds the points of a batch.
func (c *Curves) AddColumns(s wire.SeriesPoints) {
	count := min(len(s.Steps), len(s.Values))
	if count == 0 {
		return
	}
	curve := c.claim(s.Name, s.Origin)
	if curve == nil {
		return
	}
	for i := range count {
		curve.extend(spec.Point{Step: s.Steps[i], Value: spec.Float(s.Values[i])})
	}
}

// claim gives a name's curve to an origin, and empties it if it was another's. It returns nil if a better origin has it.
func (c *Curves) claim(name string, from wire.Origin) *Curve {
	index, known := c.indexes[name]
	if !known {
		if c.indexes == nil {
			c.indexes = map[string]int{}
		}
		index = len(c.List)
		c.indexes[name] = index
		c.List = append(c.List, Curve{Name: name, Origin: from})
	}
	curve := &c.List[index]
	order := CompareOrigins(from, curve.Origin)
	if order > 0 {
		return nil
	}
	if order < 0 {
		curve.Origin = from
		curve.Points = nil
	}
	return curve
}

func (c *Curve) extend(point spec.Point) {
	if n := len(c.Points); n == 0 || point.Step > c.Points[n-1].Step {
		c.Points = append(c.Points, point)
	}
}

// FirstOfEachStep sorts points by step, in place, and keeps the first that was given for each.
func FirstOfEachStep(points []spec.Point) []spec.Point {
	slices.SortStableFunc(points, func(a, b spec.Point) int { return cmp.Compare(a.Step, b.Step) })
	return slices.CompactFunc(points, func(a, b spec.Point) bool { return a.Step == b.Step })
}
