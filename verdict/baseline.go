package verdict

import (
	"slices"

	"ringside/spec"
)

// Usual gives each row of a sweep its median in the earlier sweeps, which is what a baseline expectation compares it with.
// A row that none of them measured is left out.
func Usual(sweep spec.Sweep, earlier []spec.Sweep) (usual []spec.Usual) {
	type work struct {
		size         int64
		dtype, redop string
	}
	seen := map[work]bool{}
	for _, row := range sweep.Rows {
		key := work{row.Size, orZero(row.Type), orZero(row.RedOp)}
		if row.Size == 0 || seen[key] {
			continue
		}
		seen[key] = true
		if past := (cell{SweepRow: row}).history(earlier); past != nil {
			usual = append(usual, spec.Usual{Sweep: sweep.Index, Size: row.Size, Type: row.Type, RedOp: row.RedOp, BusBW: spec.Float(Median(past))})
		}
	}
	return usual
}

// history has the bus bandwidth of the same work in each earlier sweep that measured it.
func (c cell) history(earlier []spec.Sweep) (past []float64) {
	for _, sweep := range earlier {
		if sweep.Copies > 1 {
			continue
		}
		cells := cellsAt(sweep, spec.Size(c.Size))
		if i := slices.IndexFunc(cells, c.sameWork); i >= 0 && cells[i].busbw > 0 {
			past = append(past, cells[i].busbw)
		}
	}
	return past
}

// Median gives the median of a list, which must not be empty.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
