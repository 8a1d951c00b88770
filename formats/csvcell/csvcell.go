// Package csvcell keeps the text in an exported table from being run by a spreadsheet.
package csvcell

import "strings"

// Text escapes text that a spreadsheet would run as a formula, including in
// spreadsheets that split cells at semicolons or tabs.
func Text(text string) string {
	cell := strings.TrimSpace(strings.Map(func(r rune) rune {
		if r < ' ' || r == ';' {
			return ' '
		}
		return r
	}, text))
	if strings.IndexAny(cell, "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}
