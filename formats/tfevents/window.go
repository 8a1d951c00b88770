package tfevents

import (
	"errors"
	"io"
)

// windowBytes is the most of a file that is in memory at once, however large its records are.
const windowBytes = 64 << 10

// span is the bytes of a file from start up to end.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

// window gives buffered access to any part of a file.
type window struct {
	file io.ReaderAt
	size int64
	// err is the first failure to read. No bytes are given after it.
	err error

	start int64
	data  []byte
}

// bytes returns a span of at most windowBytes, or nil if the file does not have it. The next call may overwrite the result.
func (w *window) bytes(s span) []byte {
	if w.err != nil || s.end > w.size {
		return nil
	}
	if s.start < w.start || s.end > w.start+int64(len(w.data)) {
		w.move(s.start)
		if w.err != nil {
			return nil
		}
	}
	return w.data[s.start-w.start : s.end-w.start]
}

func (w *window) move(start int64) {
	size := int(min(windowBytes, w.size-start))
	if size > cap(w.data) {
		w.data = make([]byte, size)
	}
	w.start = start
	w.data = w.data[:size]
	if n, err := w.file.ReadAt(w.data, start); n < size {
		w.err = err
	}
	if errors.Is(w.err, io.EOF) {
		w.err = ErrShrunk
	}
}

// ErrShrunk says that a file became shorter while it was read.
var ErrShrunk = errors.New("the file became shorter while it was read")
