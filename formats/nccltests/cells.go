package nccltests

import (
	"regexp"
	"slices"
	"strings"

	"ringside/formats/textfile"
)

var (
	mpiTag = regexp.MustCompile(`\[[^\] ]*,\d+\]<std(?:out|err)>:`)
	// libraryLine matches from the end of the host's name in "host:pid:tid [device] NCCL INFO".
	libraryLine = regexp.MustCompile(`:\d+:\d+ +(?:\[-?\d+\] |NCCL )`)
	gluedCell   = regexp.MustCompile(`^(?:-?[\d.]+(?:e[-+]\d\d)?|N/A|sum|prod|min|max|avg|none|float|half|double)`)
)

// splitCells cuts a line into the table's cells. nccl-tests writes a row in
// three pieces, so a launcher's label can stand between two cells, and one of
// the library's lines can start right behind one, without a space.
func splitCells(text string, hosts map[string]bool) []string {
	if strings.Contains(text, "]<std") {
		text = mpiTag.ReplaceAllString(text, " ")
	}
	if i := strings.Index(text, "NCCL version"); i >= 0 && !strings.Contains(text, "NCCL INFO") {
		text = text[:i]
	} else if strings.Contains(text, " NCCL ") {
		if at := libraryLine.FindStringIndex(text); at != nil {
			start := strings.LastIndexAny(text[:at[0]], " \t") + 1
			if strings.TrimSpace(text[:start]) == "" {
				return nil
			}
			text = text[:start] + withoutHost(text[start:at[0]], hosts)
		}
	}
	cells := strings.Fields(text)
	for i, cell := range cells {
		if before, _, found := strings.Cut(cell, "["); found {
			cells[i] = before
		}
	}
	return slices.DeleteFunc(cells, func(cell string) bool { return cell == "" || cell == "|" || strings.HasSuffix(cell, ":") })
}

// withoutHost returns the cell that is glued to the front of a host name, which may itself start with a digit.
func withoutHost(word string, hosts map[string]bool) string {
	for i := range min(len(word), 16) {
		if hosts[word[i:]] {
			return word[:i]
		}
	}
	return gluedCell.FindString(word)
}

// label makes a short, valid copy of a name from a log, so that its line can be garbage collected.
func label(text string) string {
	return textfile.Excerpt([]byte(text[:min(len(text), 100)]))
}
