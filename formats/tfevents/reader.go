// Package tfevents reads the scalars in TensorBoard's event files, and names their series.
//
// A file is a sequence of records, each of which holds one Event message:
//
//	length (8 bytes)   CRC of the length (4)   message   CRC of the message (4)
package tfevents

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"math"
	"math/bits"
)

const (
	lengthBytes = 8
	crcBytes    = 4
	headerBytes = lengthBytes + crcBytes
	// maxDamagedBytes is how much of one file is searched for whole records after damage.
	maxDamagedBytes = 64 << 20
)

// Damage is a part of a file that cannot be read. Reading goes on after it.
type Damage struct {
	Offset  int64
	Problem string
}

func (d *Damage) Error() string { return fmt.Sprintf("the record at byte %d %s", d.Offset, d.Problem) }

// Reader holds how far one file has been read. The zero value is at its start.
type Reader struct {
	offset int64
	// lost says that offset is not known to be the start of a record.
	lost         bool
	damagedBytes int64
}

// Offset is the end of the last record that was read.
func (r *Reader) Offset() int64 { return r.offset }

// errTorn says that the file ends within the next record.
var errTorn = errors.New("the record is not whole")

// Events yields the events that follow those of earlier calls, from a file that now has size bytes.
// It stops before a record that is not yet whole. It goes on after a [*Damage], and stops after any other error.
func (r *Reader) Events(file io.ReaderAt, size int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		w := &window{file: file, size: size}
		for {
			event, err := r.next(w)
			if w.err != nil {
				yield(Event{}, w.err)
				return
			}
			if errors.Is(err, errTorn) || !yield(event, err) {
				return
			}
		}
	}
}

// next reads one record. If the window fails, it stays where it was.
func (r *Reader) next(w *window) (Event, error) {
	if r.lost && !r.findRecord(w) {
		return Event{}, errTorn
	}
	start := r.offset
	header := w.bytes(span{start, start + headerBytes})
	if header == nil {
		return Event{}, errTorn
	}
	length, valid := recordLength(header)
	if !valid {
		r.lost = true
		return Event{}, &Damage{start, "has a damaged length"}
	}
	message := span{start + headerBytes, start + headerBytes + length}
	if message.end+crcBytes > w.size {
		return Event{}, errTorn
	}
	event, problem := readMessage(w, message)
	if w.err != nil {
		return Event{}, w.err
	}
	r.offset = message.end + crcBytes
	if problem != "" {
		return Event{}, &Damage{start, problem}
	}
	return event, nil
}

// findRecord moves to the next valid header, and reports whether there is one yet.
func (r *Reader) findRecord(w *window) bool {
	for r.damagedBytes < maxDamagedBytes {
		header := w.bytes(span{r.offset, r.offset + headerBytes})
		if header == nil {
			return false
		}
		if _, valid := recordLength(header); valid {
			r.lost = false
			return true
		}
		r.offset++
		r.damagedBytes++
	}
	return false
}

func readMessage(w *window, message span) (event Event, problem string) {
	event, wellFormed := decodeEvent(w, message)
	// Checking a large record without scalars, such as an image, would mean reading all of it for nothing.
	skipped := wellFormed && len(event.Scalars) == 0 && message.size() > windowBytes
	if !skipped && !matchesCRC(w, message) {
		return Event{}, "does not match its checksum"
	}
	if !wellFormed {
		return Event{}, "is not a TensorBoard event"
	}
	if len(event.Scalars) > 0 && (event.Step < 0 || event.Step > maxStep) {
		return Event{}, fmt.Sprintf("has the step %d, which is not from 0 to %d", event.Step, maxStep)
	}
	return event, ""
}

// recordLength reads a header. A message of protobuf is under 2 GiB.
func recordLength(header []byte) (length int64, valid bool) {
	stated := binary.LittleEndian.Uint64(header)
	if stated > math.MaxInt32 {
		return 0, false
	}
	return int64(stated), masked(addToCRC(0, header[:lengthBytes])) == binary.LittleEndian.Uint32(header[lengthBytes:])
}

func matchesCRC(w *window, message span) bool {
	var crc uint32
	for start := message.start; start < message.end; start += windowBytes {
		crc = addToCRC(crc, w.bytes(span{start, min(start+windowBytes, message.end)}))
	}
	stated := w.bytes(span{message.end, message.end + crcBytes})
	return stated != nil && masked(crc) == binary.LittleEndian.Uint32(stated)
}

func addToCRC(crc uint32, data []byte) uint32 {
	return crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), data) // The library makes this table once.
}

// masked is the form in which a record stores a CRC.
func masked(crc uint32) uint32 { return bits.RotateLeft32(crc, -15) + 0xa282ead8 }
