package diagnosis

import (
	"cmp"
	"slices"
)

// median is the quantile in the middle.
const median = 0.5

// upperMedian is 0 for no values. It sorts them.
func upperMedian[T cmp.Ordered](values []T) T { return quantile(values, median) }

func quantile[T cmp.Ordered](values []T, part float64) (value T) {
	if len(values) == 0 {
		return value
	}
	slices.Sort(values)
	return values[int(part*float64(len(values)))]
}

// typicalValues finds the typical value of a figure among similar devices. Add all values before asking for any.
type typicalValues struct {
	// part is the quantile that counts as typical.
	part   float64
	values map[valueKey][]float64
	known  map[valueKey]float64
}

// valueKey identifies a set of values. A nil position stands for all values of the kind.
type valueKey struct {
	kind     string
	position any
}

func newTypicalValues(part float64) *typicalValues {
	return &typicalValues{part: part, values: map[valueKey][]float64{}, known: map[valueKey]float64{}}
}

// add records a value, unless it was not measured. position is where in its node it came from, or nil if that does not matter.
func (t *typicalValues) add(kind string, position any, value float64) {
	if value <= 0 {
		return
	}
	all, own := valueKey{kind, nil}, valueKey{kind, position}
	t.values[all] = append(t.values[all], value)
	if position != nil {
		t.values[own] = append(t.values[own], value)
	}
}

// usual returns the typical value. It is lower for a position that is lower on most nodes, since that is how they are built.
func (t *typicalValues) usual(kind string, position any) float64 {
	usual := t.quantile(valueKey{kind, nil}, t.part)
	if t.knows(kind, position) {
		usual = min(usual, t.quantile(valueKey{kind, position}, median))
	}
	return usual
}

// knows reports whether there are enough figures for one of them to be outvoted.
func (t *typicalValues) knows(kind string, position any) bool {
	return len(t.values[valueKey{kind, position}]) >= 3
}

func (t *typicalValues) quantile(key valueKey, part float64) float64 {
	if _, known := t.known[key]; !known {
		t.known[key] = quantile(t.values[key], part)
	}
	return t.known[key]
}
