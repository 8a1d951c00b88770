package nccltests

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// layout is a table's columns from size on, under the names of current nccl-tests.
type layout struct {
	columns     []string // up to the last one that is read
	inPlaceOnly bool     // the table has one half, and that is the in-place one
	usPerUnit   float64
}

var columnAliases = map[string]string{"bytes": "size", "n": "count", "op": "redop", "cputime": "time", "wrong": "#wrong", "res": "error"}

// parseHeader reads the line that names the columns.
func parseHeader(cells []string) (l layout, ok bool) {
	l.usPerUnit = 1
	last := 0
	for _, cell := range cells {
		name := strings.ToLower(cell)
		if name == "res" {
			l.usPerUnit = 1000 // the first release has no units in its header, and used milliseconds
		}
		if alias, known := columnAliases[name]; known {
			name = alias
		}
		if len(l.columns) > 0 || name == "size" {
			l.columns = append(l.columns, name)
		}
		if name == "busbw" || name == "#wrong" || name == "error" {
			last = len(l.columns)
		}
	}
	l.columns = l.columns[:last]
	return l, l.isValid()
}

// isValid reports whether the columns are a size, a count and a type, followed by one or two halves that each have a time and both bandwidths.
func (l layout) isValid() bool {
	if len(l.columns) <= 3 || !slices.Equal(l.columns[:3], []string{"size", "count", "type"}) {
		return false
	}
	if l.count("size") != 1 || l.count("count") != 1 {
		return false
	}
	halves := l.count("time")
	return (halves == 1 || halves == 2) && l.count("algbw") == halves && l.count("busbw") == halves
}

func (l layout) count(column string) (n int) {
	for _, name := range l.columns {
		if name == column {
			n++
		}
	}
	return n
}

// guessLayout finds the columns of a row that came without its header.
func guessLayout(cells []string) (l layout, ok bool) {
	l = layout{columns: []string{"size", "count", "type", "redop"}, usPerUnit: 1}
	figures := cells[3:]
	if len(figures) > 0 && opPattern.MatchString(figures[0]) {
		figures = figures[1:]
	}
	if end := slices.IndexFunc(figures, func(cell string) bool { return !isFigure(cell) }); end >= 0 {
		figures = figures[:end]
	}
	if len(figures) < 8 {
		return l, false
	}
	if len(figures)%2 == 1 {
		l.columns = append(l.columns, "root")
		figures = figures[1:]
	}
	width := len(figures) / 2
	for half := range slices.Chunk(figures, width) {
		// Cells that are missing or extra would shift every later column. In the
		// usual shape, the decimals of the bandwidths show that none are.
		usual := width == 4 && strings.Contains(half[1], ".") && strings.Contains(half[2], ".") && !strings.Contains(half[3], ".")
		if !usual && !agrees(cells[0], half[0], half[1]) {
			return l, false
		}
		check := "#wrong"
		if strings.Contains(half[3], "e") && !strings.Contains(half[3], ".") {
			check = "error"
		}
		l.columns = append(l.columns, "time", "algbw", "busbw", check)
		l.columns = append(l.columns, make([]string, width-4)...) // columns that are not read
	}
	return l, true
}

// agrees reports whether algbw equals size divided by time, allowing for rounding.
func agrees(size, timeUS, algBW string) bool {
	want := figure(size) / figure(timeUS) / 1e3
	return math.Abs(figure(algBW)-want) <= 0.01+0.05*want
}

var (
	typePattern = regexp.MustCompile(`^(?:u?int(?:8|32|64)?|char|half|double|b?float(?:8|16|32|64)?|bf16|fp?8\w*|N/A)$`)
	opPattern   = regexp.MustCompile(`^(?:sum|prod|min|max|avg|mulsum|none)$`)
)

// rowStart returns the index at which a size, a count and a type follow each other in cells, or -1.
func rowStart(cells []string) int {
	for i := 0; i+2 < len(cells); i++ {
		if isCount(cells[i]) && isCount(cells[i+1]) && typePattern.MatchString(cells[i+2]) {
			return i
		}
	}
	return -1
}

func isCount(cell string) bool {
	_, err := strconv.ParseUint(cell, 10, 63)
	return err == nil
}

func parseFigure(cell string) (value float64, ok bool) {
	if cell == "N/A" || cell == "-nan" {
		return math.NaN(), true
	}
	value, err := strconv.ParseFloat(strings.TrimSuffix(cell, "*"), 64) // rccl-tests stars an error that is too large
	return value, err == nil
}

func isFigure(cell string) bool {
	_, ok := parseFigure(cell)
	return ok
}

func figure(cell string) float64 {
	value, _ := parseFigure(cell)
	return value
}

// parseRow fills the columns from cells that begin at [rowStart].
func (l layout) parseRow(cells []string) (row spec.SweepRow, complete bool) {
	var halves []*spec.Measurement
	half := &spec.Measurement{}
	for _, column := range l.columns {
		if len(cells) == 0 {
			return row, false
		}
		cell := cells[0]
		value, fits := parseFigure(cell)
		switch column {
		case "size":
			row.Size, _ = strconv.ParseInt(cell, 10, 64)
		case "count":
			row.Count, _ = strconv.ParseInt(cell, 10, 64)
		case "type":
			fits = true
			if cell != "N/A" {
				row.Type = new(strings.Clone(cell))
			}
		case "redop":
			if fits {
				continue // left blank by a collective that reduces nothing
			}
			fits = true
			row.RedOp = new(strings.Clone(cell))
		case "root":
			root, err := strconv.Atoi(cell)
			fits = err == nil
			row.Root = &root
		case "time":
			half = &spec.Measurement{TimeUS: spec.Float(value * l.usPerUnit)}
			halves = append(halves, half)
			if cell == "N/A" {
				halves[len(halves)-1] = nil
			}
		case "algbw":
			half.AlgBW = spec.Float(value)
		case "busbw":
			half.BusBW = spec.Float(value)
		case "#wrong":
			if value >= 0 && value < 1<<62 {
				half.Wrong = new(int64(math.Ceil(value)))
			}
		case "error": // the largest difference, which is not a count
		default:
			fits = true
		}
		if !fits {
			return row, false
		}
		cells = cells[1:]
	}
	switch {
	case len(halves) == 2:
		row.OutOfPlace = halves[0]
		row.InPlace = halves[1]
	case l.inPlaceOnly:
		row.InPlace = halves[0]
	default:
		row.OutOfPlace = halves[0]
	}
	return row, true
}
