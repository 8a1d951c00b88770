package verdict

import (
	"fmt"
	"slices"
	"strings"

	"ringside/formats/runlog"
	"ringside/spec"
)

// Shape is what must agree for two sweeps' bandwidths to be compared.
func Shape(sweep spec.Sweep, s *spec.Spec) string {
	device := ""
	if len(sweep.Devices) > 0 {
		device = sweep.Devices[0].Name
	}
	count := 1
	group := 0
	if s.Comm != nil {
		count = s.Comm.Count
		if s.Comm.Hierarchical {
			group = s.Comm.GroupSize
		}
	}
	shape := fmt.Sprintf("%s ranks=%d nodes=%d transport=%s device=%s algo=%s count=%d group=%d", orZero(sweep.Collective), orZero(sweep.Ranks),
		len(SweepNodes(sweep)), orZero(sweep.Transport), device, strings.ToLower(s.Env["NCCL_ALGO"]), count, group)
	if s.Bench != nil && s.Bench.Repeats > 1 {
		shape += " median" // a median leaves out the stalls that a single timing includes
	}
	if sweep.Copies > 1 {
		return shape + " separate" // so that it takes no place among the earlier runs of a true sweep
	}
	return shape
}

// SweepNodes lists the nodes that a sweep names, in order of their names.
func SweepNodes(sweep spec.Sweep) []string {
	nodes := make([]string, len(sweep.Devices))
	for i, device := range sweep.Devices {
		nodes[i] = device.Node
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// WrongElements is the cause that the first row with wrong data gives, or nil.
func WrongElements(sweeps []spec.Sweep) *spec.Cause {
	for _, sweep := range sweeps {
		for _, row := range sweep.Rows {
			for _, m := range row.Measurements() {
				if orZero(m.Wrong) <= 0 {
					continue
				}
				wrong := spec.Count(int(*m.Wrong), "wrong element")
				if orZero(sweep.Transport) == spec.TransportHCCL { // it does not count them
					wrong = "wrong data"
				}
				return &spec.Cause{Code: spec.CauseWrongResult, Advice: runlog.WrongResultAdvice,
					Evidence: fmt.Sprintf("%s at size %v", wrong, spec.Size(row.Size))}
			}
		}
	}
	return nil
}

// cell is the bus bandwidth of one row.
type cell struct {
	spec.SweepRow
	busbw float64
	row   int // its index in the sweep
	// pass is the row's, and passes is how many its sweep has. Only numberedCellsAt sets them.
	pass, passes int
}

// cellsAt finds a sweep's rows of a size, or of its largest if that is 0. It
// takes the in-place half, or the only one that a row has.
func cellsAt(sweep spec.Sweep, size spec.Size) (cells []cell) {
	// Collectives that split a buffer round each rank's part down to 16 bytes, so a row can be a little smaller.
	slack := min(16*int64(orZero(sweep.Ranks)), int64(size)/2)
	if sweep.Ranks == nil {
		slack = int64(size) / 1000
	}
	nearest := int64(-1)
	for _, row := range sweep.Rows {
		if size == 0 || row.Size == int64(size) || row.Size < int64(size) && int64(size)-row.Size < slack {
			nearest = max(nearest, row.Size)
		}
	}
	for i, row := range sweep.Rows {
		if halves := row.Measurements(); row.Size == nearest && len(halves) > 0 {
			cells = append(cells, cell{SweepRow: row, busbw: float64(halves[len(halves)-1].BusBW), row: i})
		}
	}
	return cells
}

// numberedCellsAt is cellsAt with each row's pass.
func numberedCellsAt(sweep spec.Sweep, size spec.Size) []cell {
	cells := cellsAt(sweep, size)
	passes := sweep.Passes()
	for i, c := range cells {
		cells[i].pass = passes[c.row]
		cells[i].passes = passes[len(passes)-1]
	}
	return cells
}

func (c cell) sameWork(other cell) bool {
	return c.Size == other.Size && orZero(c.Type) == orZero(other.Type) && orZero(c.RedOp) == orZero(other.RedOp)
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
