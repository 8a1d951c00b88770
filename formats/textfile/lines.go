package textfile

import (
	"bytes"
	"errors"
	"io"
)

// MaxLineBytes is how much of a line is read. The rest of it is skipped.
const MaxLineBytes = 16 << 10

// Line is a line of a log, or one drawing of a line that carriage returns redraw.
type Line struct {
	Text   []byte // without its end and terminal codes; valid only during the call that gives it
	Number int    // from 1, as grep -n counts
	Cut    bool   // whether it was longer than MaxLineBytes; Text then ends with a whole word
}

// Splitter cuts a stream into lines that do not depend on where its chunks end.
// Empty lines are left out. The zero value is ready, and it survives JSON.
type Splitter struct {
	Partial  []byte `json:"partial,omitempty"` // the open line, up to one byte past the limit
	Newlines int    `json:"newlines,omitempty"`
}

// Write calls each for every line that chunk ends.
func (s *Splitter) Write(chunk []byte, each func(Line)) {
	for len(chunk) > 0 {
		text, rest, ended := cutByte(chunk, '\n')
		for {
			drawing, next, redrawn := cutByte(text, '\r')
			if !redrawn {
				break
			}
			s.end(drawing, each)
			text = next
		}
		if !ended {
			s.keep(text)
			return
		}
		s.end(text, each)
		s.Newlines++
		chunk = rest
	}
}

// Flush ends the open line, at the end of the stream.
func (s *Splitter) Flush(each func(Line)) { s.end(nil, each) }

func cutByte(text []byte, c byte) (before, after []byte, found bool) {
	if i := bytes.IndexByte(text, c); i >= 0 {
		return text[:i], text[i+1:], true
	}
	return text, nil, false
}

func (s *Splitter) keep(text []byte) {
	room := max(MaxLineBytes+1-len(s.Partial), 0)
	s.Partial = append(s.Partial, text[:min(len(text), room)]...)
}

func (s *Splitter) end(text []byte, each func(Line)) {
	if len(s.Partial) > 0 {
		s.keep(text)
		text = s.Partial
		s.Partial = s.Partial[:0]
	}
	if len(text) == 0 {
		return
	}
	cut := len(text) > MaxLineBytes
	if cut {
		// Half of a number would read as another number.
		text = text[:bytes.LastIndexAny(text[:MaxLineBytes], " \t,")+1]
	}
	each(Line{Text: plain(text), Number: s.Newlines + 1, Cut: cut})
}

// Scan calls each for every line of a saved log, in any encoding that [Decode] reads.
func Scan(r io.Reader, each func(Line)) error {
	decoded, err := Decode(r)
	if err != nil {
		return err
	}
	var lines Splitter
	chunk := make([]byte, 64<<10)
	for {
		n, err := decoded.Read(chunk)
		lines.Write(chunk[:n], each)
		if errors.Is(err, io.EOF) {
			lines.Flush(each)
			return nil
		}
		if err != nil {
			return err
		}
	}
}
