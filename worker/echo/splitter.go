package echo

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"slices"
)

// Limits on what a [Splitter] remembers. Past them a line is logged twice.
const (
	maxExpected  = 1 << 16
	maxLineBytes = 64 << 10
)

// Splitter reads one of a batch script's pipes.
type Splitter struct {
	// Mask hides secrets in a stream, and may hold back its last bytes until the end.
	Mask func(data []byte, end bool) []byte
	// File gets everything in order, and Log only what is the script's own.
	File, Log func([]byte)

	unread []byte // what may be the start of a frame
	line   []byte // begun, and perhaps an expected one
	// expected counts lines by their hashes. When it is full it becomes older, and so those that never come are forgotten.
	expected, older map[uint64]int
}

// Write takes the pipe's next bytes.
func (s *Splitter) Write(data []byte) {
	if len(s.unread) > 0 {
		data = append(s.unread, data...)
	}
	for {
		start := frameStart(data)
		s.own(data[:start], false)
		data = data[start:]
		if len(data) < headerBytes {
			break
		}
		end := headerBytes + int(binary.BigEndian.Uint16(data[len(mark)+1:]))
		if len(data) < end {
			break
		}
		s.frame(data[len(mark)], data[headerBytes:end])
		data = data[end:]
	}
	s.unread = slices.Clone(data)
}

// Flush passes on all that is held back.
func (s *Splitter) Flush() {
	s.own(s.unread, true)
	s.unread = nil
	if len(s.line) > 0 && !s.wasExpected(s.line) {
		s.Log(s.line)
	}
	s.line = nil
}

// frameStart is the offset of the first mark, or of the beginning of one at the end of data. Without either it is the length.
func frameStart(data []byte) int {
	if start := bytes.Index(data, []byte(mark)); start >= 0 {
		return start
	}
	for start := max(len(data)-len(mark)+1, 0); start < len(data); start++ {
		if bytes.HasPrefix([]byte(mark), data[start:]) {
			return start
		}
	}
	return len(data)
}

func (s *Splitter) frame(kind byte, data []byte) {
	if kind == kindOutput { // Its task's supervisor has masked it.
		s.File(data)
		return
	}
	if s.expected == nil || len(s.expected) > maxExpected {
		s.older = s.expected
		s.expected = map[uint64]int{}
	}
	for ; len(data) >= hashBytes; data = data[hashBytes:] {
		s.expected[binary.BigEndian.Uint64(data)]++
	}
}

func (s *Splitter) own(data []byte, last bool) {
	data = s.Mask(data, last)
	if len(data) == 0 {
		return
	}
	s.File(data)
	if s.expected == nil {
		s.Log(data)
		return
	}
	var kept []byte
	for {
		end := bytes.IndexAny(data, lineEnds)
		if end < 0 {
			break
		}
		s.line = append(s.line, data[:end+1]...)
		if !s.wasExpected(s.line[:len(s.line)-1]) {
			kept = append(kept, s.line...)
		}
		s.line = s.line[:0]
		data = data[end+1:]
	}
	s.line = append(s.line, data...)
	if len(s.line) > maxLineBytes {
		kept = append(kept, s.line...)
		s.line = s.line[:0]
	}
	s.Log(kept)
}

// wasExpected reports whether srun announced a line, and counts it as having come.
func (s *Splitter) wasExpected(line []byte) bool {
	hash := fnv.New64a()
	hash.Write(line)
	sum := hash.Sum64()
	for _, counts := range []map[uint64]int{s.older, s.expected} {
		if counts[sum] == 0 {
			continue
		}
		counts[sum]--
		if counts[sum] == 0 {
			delete(counts, sum)
		}
		return true
	}
	return false
}
