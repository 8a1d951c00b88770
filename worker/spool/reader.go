package spool

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
)

// Chunk is an unbroken stretch of a stream.
type Chunk struct {
	Offset int64
	Data   []byte
	// More says that the stream goes on, and Gap that it does not go on at once.
	More, Gap bool
	// Stamps says when each part of Data was written.
	Stamps []Stamp
}

// End is the offset after the chunk's last byte.
func (c Chunk) End() int64 { return c.Offset + int64(len(c.Data)) }

// Read returns up to limit bytes, from the first that the stream holds at or after offset.
func Read(dir string, offset int64, limit int) (Chunk, error) {
	starts, err := list(dir)
	if err == nil && len(starts) > 0 && starts[len(starts)-1] > offset {
		// A listing may show a segment and miss an earlier one, if both were made
		// meanwhile. A second one has all up to there, so no gap is imagined.
		newest := starts[len(starts)-1]
		starts, err = list(dir)
		starts = slices.DeleteFunc(starts, func(start int64) bool { return start > newest })
	}
	if err != nil {
		return Chunk{}, err
	}
	chunk := Chunk{Offset: offset}
	for i, start := range starts {
		if i+1 < len(starts) && starts[i+1] <= chunk.End() {
			continue
		}
		if start > chunk.End() {
			if len(chunk.Data) > 0 {
				chunk.More = true
				chunk.Gap = true
				break
			}
			chunk.Offset = start
		}
		// A segment that has gone since the listing is a gap like any other.
		if err := chunk.extend(dir, start, limit); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Chunk{}, err
		}
		if chunk.More {
			break
		}
	}
	return chunk, nil
}

// extend adds what the segment at start holds beyond the chunk's end.
func (c *Chunk) extend(dir string, start int64, limit int) error {
	file, err := os.Open(segmentPath(dir, start))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size := info.Size()
	from := c.End() - start
	have := len(c.Data)
	n := int(max(0, min(size-from, int64(limit-have))))
	c.More = from+int64(n) < size
	if n == 0 {
		return nil
	}
	c.Stamps = append(c.Stamps, readStamps(file.Name(), c.End(), c.End()+int64(n), info.ModTime())...)
	c.Data = slices.Grow(c.Data, n)[:have+n]
	_, err = file.ReadAt(c.Data[have:], from)
	return err
}

// Release deletes the segments that lie wholly before offset, except the newest,
// which may still be growing.
func Release(dir string, offset int64) error {
	starts, err := list(dir)
	if err != nil {
		return err
	}
	for i := 0; i+1 < len(starts) && starts[i+1] <= offset; i++ {
		if err := removeSegment(dir, starts[i]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// list gives the starts of the segments, in order.
func list(dir string) ([]int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	starts := make([]int64, 0, len(entries))
	for _, entry := range entries {
		if start, err := strconv.ParseInt(entry.Name(), 10, 64); err == nil {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts, nil
}
