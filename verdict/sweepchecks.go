package verdict

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ringside/spec"
)

// BaselineRuns is how many earlier runs a baseline is the median of.
const BaselineRuns = 10

func sizeWord(size spec.Size) string {
	if size == 0 {
		return "the largest size"
	}
	return size.String()
}

func (r *Results) noRow(size spec.Size) string {
	var sizes []int64
	for _, sweep := range r.Sweeps {
		for _, row := range sweep.Rows {
			sizes = append(sizes, row.Size)
		}
	}
	if sizes == nil {
		return "nothing to measure: the run has no sweep with rows"
	}
	return fmt.Sprintf("nothing to measure: no row has the size %v; they go from %v to %v", size, spec.Size(slices.Min(sizes)), spec.Size(slices.Max(sizes)))
}

func (c cell) describe(sweep spec.Sweep) string {
	text := fmt.Sprintf("%.4g GB/s at %v", c.busbw, spec.Size(c.Size))
	if sweep.Collective != nil {
		text += " for " + *sweep.Collective
	}
	if orZero(sweep.Transport) == spec.TransportHost {
		text += " on cpu"
	}
	return text
}

// check is a check that this row has decided. Among several passes, its detail names the row's.
func (c cell) check(sweep spec.Sweep, passed bool, detail string) spec.Check {
	if c.passes > 1 {
		detail += fmt.Sprintf(" (pass %d, the worst of %d)", c.pass, c.passes)
	}
	return spec.Check{Passed: passed, Detail: detail, Sweep: sweep.Index, Pass: c.pass}
}

// busbw judges the slowest row of the size. cmp.Less puts a NaN below every number.
func (r *Results) busbw(e *spec.BusBWExpectation) spec.Check {
	if why := r.unfit(e.Size); why != "" {
		return spec.Check{Detail: why}
	}
	check := spec.Check{Detail: r.noRow(e.Size)}
	worst := math.Inf(1)
	for _, sweep := range r.Sweeps {
		for _, c := range numberedCellsAt(sweep, e.Size) {
			if cmp.Less(c.busbw, worst) {
				worst = c.busbw
				check = c.check(sweep, c.busbw >= e.Min, c.describe(sweep))
			}
		}
	}
	return check
}

// baseline judges the row of the size that falls furthest below its own history.
func (r *Results) baseline(e *spec.BaselineExpectation) spec.Check {
	if why := r.unfit(e.Size); why != "" {
		return spec.Check{Detail: why}
	}
	check := spec.Check{Detail: r.noRow(e.Size)}
	worst := math.Inf(1)
	for _, sweep := range r.Sweeps {
		for _, c := range numberedCellsAt(sweep, e.Size) {
			past := c.history(r.Earlier[sweep.Index])
			if past == nil {
				return spec.Check{Detail: "nothing to compare " + c.describe(sweep) + " with: no earlier run of this shape passed; run it once without this check"}
			}
			if usual := Median(past); cmp.Less(c.busbw/usual, worst) {
				worst = c.busbw / usual
				detail := fmt.Sprintf("%s is %.2f of %.4g GB/s, the median of %s", c.describe(sweep), worst, usual, spec.Count(len(past), "earlier run"))
				check = c.check(sweep, worst >= e.MinFraction, detail)
			}
		}
	}
	return check
}

// unfit says why the sweeps that have a size cannot stand for the run, or is empty if they can.
func (r *Results) unfit(size spec.Size) string {
	measured := slices.DeleteFunc(slices.Clone(r.Sweeps), func(sweep spec.Sweep) bool { return len(cellsAt(sweep, size)) == 0 })
	spanned := r.Layout.spanned(measured)
	for _, sweep := range measured {
		c := cellsAt(sweep, size)[0]
		if orZero(sweep.Transport) == spec.TransportHCCL && math.IsNaN(c.busbw) {
			return fmt.Sprintf("nothing to measure: hccl_test gives no bus bandwidth, only an algorithm bandwidth of %.4g GB/s at %v",
				c.Measurements()[0].AlgBW, spec.Size(c.Size))
		}
		if sweep.Copies > 1 {
			text := c.describe(sweep) + " is from one of " + describeCopies(sweep)
			if r.Layout.shortfall(sweep) != "" {
				text += ", and the run has " + r.Layout.String()
			}
			return text
		}
		if had := r.Layout.shortfall(sweep); had != "" && !spanned[orZero(sweep.Collective)] {
			return fmt.Sprintf("%s is from a sweep of %s, and the run has %v", c.describe(sweep), had, r.Layout)
		}
	}
	return ""
}
