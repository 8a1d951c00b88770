package textfile

import "slices"

// LastLine is the last line of a log that has any text, as a terminal would show
// it, cut to a length that fits in a cause.
func LastLine(log []byte) string {
	var splitter Splitter
	var lines [][]byte
	take := func(line Line) { lines = append(lines, slices.Clone(line.Text)) }
	splitter.Write(log, take)
	splitter.Flush(take)
	for _, line := range slices.Backward(lines) {
		if text := Excerpt(line); text != "" {
			return text
		}
	}
	return ""
}
