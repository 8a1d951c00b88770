package tfevents

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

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
