package tfevents

import (
	"errors"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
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

// field is one field of a protobuf message. One of variable length has content, and any other has bits.
type field struct {
	number  protowire.Number
	kind    protowire.Type
	bits    uint64
	content span
}

// decoder walks messages without reading the content of the fields that it passes over.
type decoder struct {
	*window
	malformed bool
	count     int // of the fields so far
}

const (
	// maxFieldHead is the length of a tag and a varint.
	maxFieldHead = 15
	// maxFields bounds the work and the scalars of one event.
	maxFields = 1 << 20
)

// fields yields the fields of a message, until one is malformed.
func (d *decoder) fields(message span) iter.Seq[field] {
	return func(yield func(field) bool) {
		for message.size() > 0 && !d.malformed {
			f, end, valid := d.firstField(message)
			d.count++
			if !valid || d.count > maxFields {
				d.malformed = true
				return
			}
			message.start = end
			if !yield(f) {
				return
			}
		}
	}
}

func (d *decoder) firstField(message span) (f field, end int64, valid bool) {
	head := d.bytes(span{message.start, min(message.start+maxFieldHead, message.end)})
	number, kind, tagBytes := protowire.ConsumeTag(head)
	if tagBytes < 0 {
		return field{}, 0, false
	}
	bits, valueBytes := consumeNumber(kind, head[tagBytes:])
	if valueBytes < 0 {
		return field{}, 0, false
	}
	end = message.start + int64(tagBytes+valueBytes)
	if kind != protowire.BytesType {
		return field{number: number, kind: kind, bits: bits}, end, true
	}
	if bits > uint64(message.end-end) {
		return field{}, 0, false
	}
	content := span{end, end + int64(bits)}
	return field{number: number, kind: kind, content: content}, content.end, true
}

// consumeNumber reads a field's value, or the length of its content. The size is negative if there is none.
func consumeNumber(kind protowire.Type, data []byte) (bits uint64, size int) {
	switch kind {
	case protowire.VarintType, protowire.BytesType:
		return protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		bits, size := protowire.ConsumeFixed32(data)
		return uint64(bits), size
	default:
		return 0, -1
	}
}

// head returns the start of a field's content, up to limit bytes.
func (d *decoder) head(f field, limit int64) []byte {
	if f.content.size() == 0 {
		return nil
	}
	return d.bytes(span{f.content.start, min(f.content.end, f.content.start+limit)})
}
