package trainlog

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"ringside/spec"
)

// mostHeaderBytes bounds the names of a table's columns.
const mostHeaderBytes = 400

// readTable takes a table's header or one of its rows, and reports whether the line was one.
// A table's first column is the step or the epoch. Ultralytics also prints one of classes, whose row "all" is an evaluation's result.
func (r *Reader) readTable(text []byte, emit Emit) bool {
	text = bytes.TrimLeft(text, " \t|")
	if len(text) == 0 {
		return false
	}
	if isDigit(text[0]) {
		return r.Columns != "" && r.readRow(cells(text), emit)
	}
	first := text[:wordLength(text)]
	rest := text[len(first):]
	if !bytes.HasPrefix(rest, []byte("  ")) && !bytes.HasPrefix(rest, []byte("\t")) && !bytes.HasPrefix(rest, []byte(" |")) {
		return false
	}
	switch strings.ToLower(string(first)) {
	case "epoch", "step", "iter", "iteration":
		return readHeader(cells(text), &r.Columns)
	case "class":
		return readHeader(cells(text), &r.ClassColumns)
	case "all":
		return r.ClassColumns != "" && r.readClassRow(cells(text), emit)
	}
	return false
}

func cells(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == ' ' || r == '\t' || r == '|' })
}

// readHeader keeps a header's names, up to the colon of a progress bar.
func readHeader(names []string, columns *string) bool {
	if last := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ":") }); last >= 0 {
		names = names[:last+1]
	}
	header := strings.TrimSuffix(strings.Join(names, " "), ":")
	hasNumber := slices.ContainsFunc(names, func(name string) bool { return !isLetter(name[0]) })
	if len(names) < 2 || hasNumber || len(header) > mostHeaderBytes || !utf8.ValidString(header) {
		return false
	}
	*columns = header
	return true
}

// readRow reads a row as if each number stood behind its column's name.
func (r *Reader) readRow(row []string, emit Emit) bool {
	names := strings.Fields(r.Columns)
	if len(row) < len(names) || len(row) > len(names) && !strings.HasSuffix(row[len(names)-1], ":") {
		return false
	}
	if slices.ContainsFunc(row[:len(names)], func(cell string) bool { return numberLength([]byte(cell)) == 0 }) {
		return false
	}
	if isUnfinished(row[len(names):]) {
		return true
	}
	var text []byte
	for i, name := range names {
		text = append(text, name+": "+row[i]+" | "...)
	}
	line := r.newReport()
	line.scan(text)
	line.settings = 0
	r.readReport(line, nil, -1, emit)
	return true
}

// isUnfinished reports whether the progress bar behind a row is short of its end. Until then the row has a running mean.
func isUnfinished(bar []string) bool {
	for _, cell := range bar {
		if position, length, isCount := strings.Cut(cell, "/"); isCount && isDigit(cell[0]) {
			return position != length
		}
	}
	return false
}

// readClassRow reads the columns "Box(P R mAP50 mAP50-95) Mask(P R ...)". Those of a later group get its name, as in "Mask/P".
func (r *Reader) readClassRow(row []string, emit Emit) bool {
	names := strings.Fields(r.ClassColumns)
	if len(row) != len(names) {
		return false
	}
	var values []value
	prefix := ""
	for i := 1; i < len(names); i++ {
		name := strings.TrimSuffix(names[i], ")")
		if group, first, opens := strings.Cut(name, "("); opens {
			name = first
			if len(values) > 0 {
				prefix = group + "/"
			}
		}
		number, isNumber := numeric(row[i])
		isCount := name == "Images" || name == "Instances" || name == "Labels"
		if isNumber && !isCount && spec.ValidSeriesName(prefix+name) {
			values = append(values, value{Name: prefix + name, Number: spec.Float(number)})
		}
	}
	r.emitValues(values, r.now(), spec.SourceInferred, emit)
	return true
}
