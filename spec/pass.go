package spec

import "fmt"

// Passes gives the number of each row's pass, from 1. A pass is one climb through the sizes with one
// type, reduction and root, so a sweep has one for each of those in each of its cycles.
//
// The dashboard carries the count on over streamed rows. Both are tested against testdata/passes.json.
func (s Sweep) Passes() []int {
	passes := make([]int, len(s.Rows))
	pass := 1
	first := 0 // the index of the pass's first row
	for i, row := range s.Rows {
		if i > 0 && !row.continues(s.Rows[first], s.Rows[i-1]) {
			pass++
			first = i
		}
		passes[i] = pass
	}
	return passes
}

// continues reports whether a row belongs to the pass that has these first and last rows so far.
// Rounding can repeat a size within a pass, and can make several sizes 0.
func (r SweepRow) continues(first, last SweepRow) bool {
	startsOver := r.Size < last.Size || r.Size == first.Size && r.Size > 0
	return !startsOver && r.variant() == last.variant()
}

// variant is the row's type, reduction and root.
func (r SweepRow) variant() string {
	text := ""
	if r.Type != nil {
		text = *r.Type
	}
	if r.RedOp != nil && *r.RedOp != "none" {
		text += " " + *r.RedOp
	}
	if r.Root != nil && *r.Root >= 0 {
		text += fmt.Sprint(" root ", *r.Root)
	}
	return text
}
