package textfile

import (
	"regexp"
	"slices"
	"strings"
)

// LastLine is the last line of a log that has any text, as a terminal would show
// it, cut to a length that fits in a cause. A ruled line, as below Open MPI's errors, is no text.
func LastLine(log []byte) string {
	var splitter Splitter
	var lines [][]byte
	take := func(line Line) { lines = append(lines, slices.Clone(line.Text)) }
	splitter.Write(log, take)
	splitter.Flush(take)
	for _, line := range slices.Backward(lines) {
		if text := Excerpt(line); strings.Trim(text, "-=*#_ ") != "" {
			return text
		}
	}
	return ""
}

var unprintable = regexp.MustCompile(`[\pC\s]+`)

// Excerpt is a line as valid, printable text that fits in a message.
func Excerpt(text []byte) string {
	const limit = 400
	runes := []rune(strings.TrimSpace(unprintable.ReplaceAllString(strings.ToValidUTF8(string(text), "\uFFFD"), " ")))
	if len(runes) > limit {
		return string(runes[:limit]) + "…"
	}
	return string(runes)
}
