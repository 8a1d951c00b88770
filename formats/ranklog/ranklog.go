// Package ranklog turns the chunks of ranks' output into text for one reader.
package ranklog

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"ringside/spec"
)

// maxLineBytes is where a line is broken, so that one endless line does not stay in memory.
const maxLineBytes = 64 << 10

// Writer interleaves ranks' output by whole lines, and marks what is missing.
// The first error of the underlying writer is kept, and returned from then on.
type Writer struct {
	out     io.Writer
	prefix  func(rank int) string
	ranks   map[int]*rankState
	attempt int
	midway  bool
	err     error
}

type rankState struct {
	next    int64  // the offset that follows what was written
	partial []byte // a line without its end
}

// NewWriter starts each rank's lines with its prefix. With a nil prefix, which
// suits a single rank, bytes pass through exactly as they come.
func NewWriter(out io.Writer, prefix func(rank int) string) *Writer {
	return &Writer{out: out, prefix: prefix, ranks: map[int]*rankState{}}
}

// StartMidway says that only the end of the log is wanted, so nothing is missing before a rank's first chunk.
func (w *Writer) StartMidway() { w.midway = true }

// Prefix is the usual mark of a rank's lines.
func Prefix(rank int) string { return fmt.Sprintf("[%d] ", rank) }

// Write takes the next chunk of a rank's log. Its text may be any bytes, and may differ in length
// from its size where it was made UTF-8. What comes late from an earlier attempt is left out.
func (w *Writer) Write(chunk spec.LogChunk) error {
	if chunk.Attempt < w.attempt {
		return w.err
	}
	if chunk.Attempt > w.attempt {
		w.err = w.Flush()
		w.attempt = chunk.Attempt
		w.ranks = map[int]*rankState{}
	}
	rank := chunk.Rank
	state := w.ranks[rank]
	if state == nil {
		state = &rankState{}
		if w.midway {
			state.next = chunk.Offset
		}
		w.ranks[rank] = state
	}
	if missing := chunk.Offset - state.next; missing > 0 {
		w.add(rank, state, gapNotice(missing, chunk.Gap))
	}
	state.next = chunk.Offset + int64(chunk.Size)
	w.add(rank, state, []byte(chunk.Text))
	return w.err
}

// gapNotice gives no reason where none is known, as in a log from an earlier release.
func gapNotice(missing int64, reason string) []byte {
	if reason == "" {
		return fmt.Appendf(nil, "\n[ringside: %d bytes dropped here]\n", missing)
	}
	return fmt.Appendf(nil, "\n[ringside: %d bytes dropped here, %s]\n", missing, reason)
}

func (w *Writer) add(rank int, state *rankState, data []byte) {
	if w.prefix == nil {
		w.emit(data)
		return
	}
	var text []byte
	prefix := w.prefix(rank)
	for line := range bytes.Lines(data) {
		state.partial = append(state.partial, line...)
		if line[len(line)-1] != '\n' {
			if len(state.partial) < maxLineBytes {
				break
			}
			state.partial = append(state.partial, '\n')
		}
		text = append(text, prefix...)
		text = append(text, state.partial...)
		state.partial = state.partial[:0]
	}
	w.emit(text)
}

// Flush ends the lines that the ranks left open.
func (w *Writer) Flush() error {
	for _, rank := range slices.Sorted(maps.Keys(w.ranks)) {
		if state := w.ranks[rank]; len(state.partial) > 0 {
			w.add(rank, state, []byte("\n"))
		}
	}
	return w.err
}

func (w *Writer) emit(text []byte) {
	if w.err == nil && len(text) > 0 {
		_, w.err = w.out.Write(text)
	}
}
