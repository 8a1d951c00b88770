package diagnosis

import (
	"cmp"
	"slices"
)

// upperMedian is 0 for no values. It sorts them.
func upperMedian[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func quantile[T cmp.Ordered](values []T, part float64) (value T) {
	if len(values) == 0 {
		return value
	}
	slices.Sort(values)
	return values[int(part*float64(len(values)))]
}

// norms says what is usual for a figure of like devices. All figures are added before any is asked for.
type norms struct {
	// part is the quantile that is usual.
	part   float64
	values map[normKey][]float64
	known  map[normKey]float64
}

// normKey has no seat for all the figures of a kind.
type normKey struct {
	kind string
	seat any
}

func newNorms(part float64) *norms {
	return &norms{part: part, values: map[normKey][]float64{}, known: map[normKey]float64{}}
}

// add leaves out a figure that was not measured. seat is the place in a node that the figure is from, or nil if that does not matter.
func (n *norms) add(kind string, seat any, value float64) {
	if value <= 0 {
		return
	}
	all, own := normKey{kind, nil}, normKey{kind, seat}
	n.values[all] = append(n.values[all], value)
	if seat != nil {
		n.values[own] = append(n.values[own], value)
	}
}

// usual is lower for a seat that is lower on most nodes, since that is how they are built.
func (n *norms) usual(kind string, seat any) float64 {
	usual := n.quantile(normKey{kind, nil}, n.part)
	if n.knows(kind, seat) {
		usual = min(usual, n.quantile(normKey{kind, seat}, 0.5))
	}
	return usual
}

// knows reports whether there are enough figures for one of them to be outvoted.
func (n *norms) knows(kind string, seat any) bool { return len(n.values[normKey{kind, seat}]) >= 3 }

func (n *norms) quantile(key normKey, part float64) float64 {
	if _, known := n.known[key]; !known {
		n.known[key] = quantile(n.values[key], part)
	}
	return n.known[key]
}
