package nccltests

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// What Ascend's hccl_test prints before its table, and in its header.
const (
	hcclSettings  = "the minbytes is "
	hcclBandwidth = "alg_bandwidth"
)

// hcclCollectives are those that have a program, named as in all_reduce_test.
var hcclCollectives = []string{"all_gather", "all_gatherv", "all_reduce", "alltoall", "alltoallv", "alltoallvc",
	"broadcast", "reduce", "reduce_scatter", "reduce_scatterv", "scatter"}

// hcclColumns has the names of a table's columns, without their units.
type hcclColumns []string

// hcclLine reads a line of hccl_test, and reports whether text was one.
func (r *Reader) hcclLine(source, text string) bool {
	if strings.Contains(text, hcclSettings) {
		r.enter(source, stageSettings).facts.transport = spec.TransportHCCL
		return true
	}
	if collective, found := hcclCommand(text); found {
		r.noteCommand(collective)
		return true
	}
	if !strings.Contains(text, "|") {
		return false
	}
	cells := strings.Split(text, "|")
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	if columns, ok := parseHCCLHeader(cells); ok {
		t := r.enter(source, stageHeader)
		t.hccl = columns
		r.hasHCCL = true
		t.facts.transport = spec.TransportHCCL
		return true
	}
	if t := r.bySource[source]; t != nil && t.hccl != nil && isCount(cells[0]) {
		r.hcclRow(t, cells)
		return true
	}
	// In some versions a rank that holds wrong data prints a row of its own, and the table's row still says "success".
	if _, size, found := strings.Cut(cells[0], "check result failed, "); found && isCount(size) && len(r.wrongSizes) < MaxEntries {
		r.wrongSizes = append(r.wrongSizes, wrongSize{size: int64(figure(size)), line: r.line})
		return true
	}
	return false
}

// hcclCommand finds the collective in a command line.
func hcclCommand(text string) (collective string, found bool) {
	before, _, found := strings.Cut(text, "_test -")
	if !found {
		return "", false
	}
	collective = before[strings.LastIndexAny(before, " /")+1:]
	return collective, slices.Contains(hcclCollectives, collective)
}

func parseHCCLHeader(cells []string) (columns hcclColumns, ok bool) {
	const widest = 16
	if len(cells) > widest || !strings.Contains(cells[0], "data_size(Bytes)") {
		return nil, false
	}
	columns = hcclColumns{"data_size"}
	for _, cell := range cells[1:] {
		name, _, _ := strings.Cut(strings.TrimSuffix(cell, ":"), "(")
		if name == "aveg_time" {
			name = "avg_time"
		}
		columns = append(columns, label(name))
	}
	return columns, slices.Contains(columns, "avg_time") && slices.Contains(columns, hcclBandwidth)
}

func (r *Reader) hcclRow(t *table, cells []string) {
	row, complete := t.hccl.parseRow(cells)
	if !complete {
		r.problems.Addf(r.line, "the row of size %.20s is left out: it is cut short, or does not fit the header", cells[0])
		return
	}
	t.stage = stageRows
	t.lastLine = r.line
	t.sweep.Rows = append(t.sweep.Rows, row)
	r.entries++
}

// parseRow gives a row that is out of place, since hccl_test sends from one buffer and receives in another.
// It has no count of wrong elements, so a row that failed has 1.
func (c hcclColumns) parseRow(cells []string) (row spec.SweepRow, complete bool) {
	if len(cells) < len(c) {
		return row, false
	}
	row.Size, _ = strconv.ParseInt(cells[0], 10, 64) // the caller has checked it
	half := &spec.Measurement{BusBW: spec.Float(math.NaN())}
	figures := map[string]*spec.Float{"avg_time": &half.TimeUS, hcclBandwidth: &half.AlgBW, "bus_bandwidth": &half.BusBW}
	for i, column := range c {
		if target := figures[column]; target != nil {
			value, ok := parseFigure(cells[i])
			if !ok {
				return row, false
			}
			*target = spec.Float(value)
		}
		switch {
		case column != "check_result":
		case strings.HasPrefix(cells[i], "success"):
			half.Wrong = new(int64(0))
		case strings.HasPrefix(cells[i], "fail"):
			half.Wrong = new(int64(1))
		}
	}
	row.OutOfPlace = half
	return row, true
}

// wrongSize is one rank's own report of wrong data.
type wrongSize struct {
	size int64
	line int
}

// applyWrongSizes marks the rows that ranks reported, each in the table that was begun last before the report.
func (r *Reader) applyWrongSizes() {
	reports := r.wrongSizes
	for _, t := range slices.Backward(r.tables) {
		if t.hccl == nil {
			continue
		}
		wrong := map[int64]bool{}
		for len(reports) > 0 && reports[len(reports)-1].line >= t.firstLine {
			wrong[reports[len(reports)-1].size] = true
			reports = reports[:len(reports)-1]
		}
		for _, row := range t.sweep.Rows {
			if wrong[row.Size] && row.OutOfPlace != nil {
				row.OutOfPlace.Wrong = new(int64(1))
			}
		}
	}
}
