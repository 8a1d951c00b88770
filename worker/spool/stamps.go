package spool

import (
	"encoding/binary"
	"io"
	"os"
	"sort"
	"time"
)

// A segment's bytes may be read long after they were written, so a file beside it says when that was. Writes that
// come close together share a stamp. The last ones need none, since the segment's own time is theirs.
const (
	stampsSuffix = ".stamps"
	stampEvery   = 20 * time.Millisecond
	// A stamp is stored as two little-endian numbers: End, and At in microseconds since 1970.
	stampBytes = 16
)

// Stamp says when the bytes before End, and after the stamp before, were written.
type Stamp struct {
	End int64
	At  time.Time
}

// stamper writes the stamps of one segment. A stamp that cannot be written leaves its bytes to the next.
type stamper struct {
	path  string
	file  *os.File // nil until there is a stamp
	count int64
	// The writes since the last stamp were from first to latest.
	first, latest time.Time
}

// beforeWrite is told the offset of each write. The stamp goes first, so a reader that sees the write finds it.
func (s *stamper) beforeWrite(offset int64, now time.Time) {
	if s.first.IsZero() {
		s.first = now
	} else if now.Sub(s.first) >= stampEvery {
		s.write(Stamp{End: offset, At: s.latest})
		s.first = now
	}
	s.latest = now
}

func (s *stamper) write(stamp Stamp) {
	if s.file == nil {
		file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return
		}
		s.file = file
	}
	record, _ := binary.Append(nil, binary.LittleEndian, []int64{stamp.End, stamp.At.UnixMicro()}) // It fails only for other types.
	if _, err := s.file.WriteAt(record, s.count*stampBytes); err == nil {
		s.count++
	}
}

func (s *stamper) close() {
	if s.file != nil {
		s.file.Close()
		s.file = nil
	}
}

// readStamps covers the bytes of a segment between two offsets. modified is the segment's time, as it was before this call.
func readStamps(segment string, from, to int64, modified time.Time) []Stamp {
	rest := Stamp{End: to, At: modified}
	file, err := os.Open(segment + stampsSuffix)
	if err != nil {
		return []Stamp{rest}
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return []Stamp{rest}
	}
	stampAt := func(i int) Stamp {
		var record [stampBytes]byte
		if _, err := file.ReadAt(record[:], int64(i)*stampBytes); err != nil {
			return rest
		}
		return Stamp{End: int64(binary.LittleEndian.Uint64(record[:8])), At: time.UnixMicro(int64(binary.LittleEndian.Uint64(record[8:])))}
	}
	count := int(size / stampBytes)
	var stamps []Stamp
	for i := sort.Search(count, func(i int) bool { return stampAt(i).End > from }); i < count; i++ {
		stamp := stampAt(i)
		if stamp.End >= to {
			rest.At = stamp.At
			break
		}
		stamps = append(stamps, stamp)
	}
	return append(stamps, rest)
}

// removeSegment deletes a segment with its stamps.
func removeSegment(dir string, start int64) error {
	_ = os.Remove(segmentPath(dir, start) + stampsSuffix) // Most have none.
	return os.Remove(segmentPath(dir, start))
}
