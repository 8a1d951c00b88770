package spool

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestStampsSayWhenAnyStretchWasWritten(t *testing.T) {
	segment := filepath.Join(t.TempDir(), "0")
	s := stamper{path: segment + stampsSuffix}
	defer s.close()
	for i, millisecond := range []int64{1000, 1005, 2000, 3000, 4000} {
		s.beforeWrite(int64(10*i), time.UnixMilli(millisecond))
	}
	for _, c := range []struct {
		from, to int64
		want     string
	}{
		{0, 50, "20@1005 30@2000 40@3000 50@4000 "},
		{20, 30, "30@2000 "},
		{25, 35, "30@2000 35@3000 "},
		{40, 45, "45@4000 "},
	} {
		got := ""
		for _, stamp := range readStamps(segment, c.from, c.to, time.UnixMilli(4000)) {
			got += fmt.Sprintf("%d@%d ", stamp.End, stamp.At.UnixMilli())
		}
		if got != c.want {
			t.Errorf("from %d to %d: got %s, want %s", c.from, c.to, got, c.want)
		}
	}
}

func TestAStreamThatWasWrittenAtOnceHasItsSegmentsTime(t *testing.T) {
	dir := t.TempDir()
	w := NewWriter(dir, Limits{Segment: 64})
	defer w.Close()
	if err := w.Append([]byte("step 1\n")); err != nil {
		t.Fatal(err)
	}
	written := time.Unix(1_700_000_000, 0)
	if err := os.Chtimes(segmentPath(dir, 0), written, written); err != nil {
		t.Fatal(err)
	}
	chunk, err := Read(dir, 0, 64)
	if err != nil || len(chunk.Stamps) != 1 || chunk.Stamps[0].End != 7 || !chunk.Stamps[0].At.Equal(written) {
		t.Errorf("got the stamps %v and the error %v, want one at %v", chunk.Stamps, err, written)
	}
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("got the files %v, want only the segment", files)
	}
}
