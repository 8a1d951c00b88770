package spool

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// pattern is n bytes from offset of a stream in which each byte tells where it is.
func pattern(offset int64, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte((offset + int64(i)) % 251)
	}
	return data
}

func read(t *testing.T, dir string, offset int64, limit int) Chunk {
	t.Helper()
	chunk, err := Read(dir, offset, limit)
	if err != nil || chunk.Offset < offset || len(chunk.Data) > limit || string(chunk.Data) != string(pattern(chunk.Offset, len(chunk.Data))) {
		t.Fatalf("reading %d bytes at %d gave %+v, %v", limit, offset, chunk, err)
	}
	return chunk
}

func TestOnlyTheMiddleIsEverLostAndTheSpoolIsBounded(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := Limits{Segment: 1 + random.Int64N(40), Head: random.Int64N(100), Tail: 1 + random.Int64N(100)}
		dir := filepath.Join(t.TempDir(), "stream")
		w := NewWriter(dir, limits)
		var written, next int64
		take := func() (more bool) {
			chunk := read(t, dir, next, 1+random.IntN(60))
			if chunk.Offset > next && (next < limits.Head || chunk.Offset > written-limits.Tail) {
				t.Fatalf("seed %d: %d to %d of %d is lost, under %+v", seed, next, chunk.Offset, written, limits)
			}
			next = chunk.End()
			if err := Release(dir, next); err != nil || chunk.More != (next < written) {
				t.Fatalf("seed %d: at %d of %d, got %+v, %v", seed, next, written, chunk, err)
			}
			return chunk.More
		}
		for range 30 {
			n := random.IntN(80)
			if err := w.Append(pattern(written, n)); err != nil {
				t.Fatal(err)
			}
			written += int64(n)
			if size := diskBytes(dir); size >= limits.Head+limits.Tail+limits.Segment {
				t.Fatalf("seed %d: %d bytes are kept under %+v", seed, size, limits)
			}
			if random.IntN(4) == 0 {
				take()
			}
		}
		w.Close()
		for more := true; more; {
			more = take()
		}
		if size := diskBytes(dir); size > limits.Segment {
			t.Fatalf("seed %d: %d bytes are left after the release", seed, size)
		}
	}
}

func diskBytes(dir string) (total int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// Stamps count only if they have outlived their segment.
		if segment, isStamps := strings.CutSuffix(entry.Name(), stampsSuffix); isStamps {
			if _, err := os.Stat(filepath.Join(dir, segment)); err == nil {
				continue
			}
		}
		info, _ := entry.Info()
		total += info.Size()
	}
	return total
}

func TestReaderBesideAWriterImaginesNoGap(t *testing.T) {
	const total = 20_000
	dir := t.TempDir()
	failed := make(chan error, 1)
	go func() {
		w := NewWriter(dir, Limits{Segment: 64})
		defer w.Close()
		for offset := int64(0); offset < total; offset += 50 {
			if err := w.Append(pattern(offset, 50)); err != nil {
				failed <- err
				return
			}
		}
		failed <- nil
	}()
	for next, over := int64(0), false; next < total; {
		select {
		case err := <-failed:
			over = true
			if err != nil {
				t.Fatal(err)
			}
		default:
		}
		chunk := read(t, dir, next, 1000)
		if chunk.Offset != next || chunk.Gap || over && len(chunk.Data) == 0 {
			t.Fatalf("at %d, got %+v", next, chunk)
		}
		next = chunk.End()
		if err := Release(dir, next); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhatCannotBeWrittenBecomesAGap(t *testing.T) {
	dir := t.TempDir()
	w := NewWriter(dir, Limits{Segment: 100})
	defer w.Close()
	first := w.Append(pattern(0, 10))
	w.file.Close() // the next write fails, as on a full disk
	if second, third := w.Append(pattern(10, 10)), w.Append(pattern(20, 10)); first != nil || second == nil || third != nil {
		t.Fatalf("the writes gave %v, %v and %v", first, second, third)
	}
	before, after := read(t, dir, 0, 100), read(t, dir, 10, 100)
	if before.End() != 10 || !before.Gap || after.Offset != 20 || after.End() != 30 || after.More {
		t.Errorf("got %+v and %+v", before, after)
	}
}
