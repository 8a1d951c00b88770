// Package ranklog turns the chunks of ranks' output into text for one reader.
package ranklog

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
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

// Write takes what a rank wrote from offset on.
func (w *Writer) Write(rank int, offset int64, data []byte) error {
	return w.write(rank, offset, len(data), data)
}

// WriteText takes text that stands for size bytes from offset on. The two differ
// in length where the bytes were not UTF-8. What comes late from an earlier attempt is left out.
func (w *Writer) WriteText(attempt, rank int, offset int64, size int, text string) error {
	if attempt > w.attempt {
		w.err, w.attempt, w.ranks = w.Flush(), attempt, map[int]*rankState{}
	}
	if attempt < w.attempt {
		return w.err
	}
	return w.write(rank, offset, size, []byte(text))
}

func (w *Writer) write(rank int, offset int64, size int, data []byte) error {
	state := w.ranks[rank]
	if state == nil {
		state = &rankState{}
		if w.midway {
			state.next = offset
		}
		w.ranks[rank] = state
	}
	if missing := offset - state.next; missing > 0 {
		w.add(rank, state, fmt.Appendf(nil, "\n[ringside: %d bytes dropped here, past the log quota]\n", missing))
	}
	state.next = offset + int64(size)
	w.add(rank, state, data)
	return w.err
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
		text = append(append(text, prefix...), state.partial...)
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
