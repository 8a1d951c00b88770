// Package spool keeps a process's output on disk until the server has it.
//
// One stream is one folder of segments, each named by the offset of its first
// byte. One process appends to it while another reads and releases it; they
// share nothing but the files. Offsets that no segment covers are a gap.
package spool

import (
	"os"
	"path/filepath"
	"strconv"
	"time"

	"ringside/wire"
)

// SegmentBytes is the unit in which a stream's disk space is given back.
const SegmentBytes = wire.SpoolFileBytes

// Dir is the folder of one stream, below the folder of its allocation.
func Dir(allocation string, process int, stream wire.Stream) string {
	return filepath.Join(allocation, "output", strconv.Itoa(process)+"."+string(stream))
}

func segmentPath(dir string, start int64) string {
	return filepath.Join(dir, strconv.FormatInt(start, 10))
}

// Limits says how a stream is cut up, and how much of it is kept.
type Limits struct {
	Segment int64
	// The first Head and at least the last Tail bytes are kept. With no Tail, all are.
	Head, Tail int64
}

// Writer appends to one stream. It makes no file until there is something to keep.
type Writer struct {
	dir    string
	limits Limits
	file   *os.File
	stamps stamper // of file
	start  int64   // of file
	offset int64   // of the next byte
	tail   []int64 // the starts of the segments past the head
}

// NewWriter starts a stream in dir.
func NewWriter(dir string, limits Limits) *Writer { return &Writer{dir: dir, limits: limits} }

// Append adds data to the stream. What cannot be written, as on a full disk,
// becomes a gap, and later calls try again.
func (w *Writer) Append(data []byte) error {
	for len(data) > 0 {
		if w.file == nil {
			if err := w.open(); err != nil {
				w.offset += int64(len(data))
				return err
			}
		}
		end := w.start + w.limits.Segment
		if w.start < w.limits.Head {
			end = min(end, w.limits.Head)
		}
		w.stamps.beforeWrite(w.offset, time.Now())
		n, err := w.file.Write(data[:min(int64(len(data)), end-w.offset)])
		if err != nil {
			w.offset += int64(len(data))
			w.Close()
			return err
		}
		data = data[n:]
		w.offset += int64(n)
		if w.offset == end {
			w.Close()
		}
		w.dropMiddle()
	}
	return nil
}

func (w *Writer) open() error {
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return err
	}
	if last, err := os.Stat(segmentPath(w.dir, w.start)); err == nil && last.Size() == 0 {
		// A full disk would otherwise gain an empty segment with every write.
		_ = removeSegment(w.dir, w.start)
		if n := len(w.tail); n > 0 && w.tail[n-1] == w.start {
			w.tail = w.tail[:n-1]
		}
	}
	file, err := os.OpenFile(segmentPath(w.dir, w.offset), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w.file = file
	w.start = w.offset
	w.stamps = stamper{path: file.Name() + stampsSuffix}
	if w.limits.Tail > 0 && w.start >= w.limits.Head {
		w.tail = append(w.tail, w.start)
	}
	return nil
}

func (w *Writer) dropMiddle() {
	for len(w.tail) > 1 && w.tail[1] <= w.offset-w.limits.Tail {
		_ = removeSegment(w.dir, w.tail[0]) // the reader may have released it first
		w.tail = w.tail[1:]
	}
}

// Close ends the current segment.
func (w *Writer) Close() {
	if w.file != nil {
		w.file.Close()
		w.file = nil
		w.stamps.close()
	}
}
