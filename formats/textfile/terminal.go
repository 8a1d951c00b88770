package textfile

import "bytes"

const (
	escape       = 0x1b
	noBreakSpace = "\u00a0" // what a browser makes of a table's spaces
)

// plain removes terminal control codes. It copies the line only if it has any.
func plain(text []byte) []byte {
	text = bytes.TrimPrefix(text, []byte(byteOrderMark)) // files that were joined have one at each seam
	if bytes.IndexByte(text, escape) < 0 && bytes.IndexByte(text, '\b') < 0 && bytes.IndexByte(text, noBreakSpace[0]) < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == escape:
			i += escapeLength(text[i:]) - 1
		case c == noBreakSpace[0] && bytes.HasPrefix(text[i:], []byte(noBreakSpace)):
			out = append(out, ' ')
			i++
		case c != '\b':
			out = append(out, c)
		}
	}
	return out
}

// escapeLength measures the ECMA-48 sequence that text starts with.
func escapeLength(text []byte) int {
	// The sequence's inner bytes start at i, and range from a space to lastInner.
	i := 1
	lastInner := byte('/')
	switch {
	case bytes.HasPrefix(text, []byte("\x1b]")): // a title or a link, up to a bell or the next sequence
		end := bytes.IndexAny(text[1:], "\a\x1b")
		if end < 0 {
			return len(text)
		}
		if text[1+end] == '\a' {
			return end + 2
		}
		return end + 1
	case bytes.HasPrefix(text, []byte("\x1b[")):
		i = 2
		lastInner = '?'
	}
	for i < len(text) && text[i] >= ' ' && text[i] <= lastInner {
		i++
	}
	return min(i+1, len(text))
}
