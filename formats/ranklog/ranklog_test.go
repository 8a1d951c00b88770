package ranklog

import (
	"errors"
	"strings"
	"testing"

	"ringside/spec"
)

func chunk(rank int, offset int64, text string) spec.LogChunk {
	return spec.LogChunk{Rank: rank, Offset: offset, Size: len(text), Text: text, Gap: "for some reason"}
}

func TestRanksInterleaveByWholeLinesAndGapsAreMarked(t *testing.T) {
	var out strings.Builder
	w := NewWriter(&out, Prefix)
	err := errors.Join(w.Write(chunk(0, 0, "he")), w.Write(chunk(1, 0, "one\ntw")), w.Write(chunk(0, 2, "llo\n")), w.Write(chunk(1, 16, "end")), w.Flush())
	want := "[1] one\n[0] hello\n[1] tw\n[1] [ringside: 10 bytes dropped here, for some reason]\n[1] end\n"
	if err != nil || out.String() != want {
		t.Errorf("wrote %q, want %q: %v", &out, want, err)
	}
}

func TestOneRankPassesThroughExactly(t *testing.T) {
	var out strings.Builder
	w := NewWriter(&out, nil)
	if err := errors.Join(w.Write(chunk(3, 0, "a\r\xff")), w.Write(chunk(3, 3, "b")), w.Flush()); err != nil || out.String() != "a\r\xffb" {
		t.Errorf("wrote %q: %v", &out, err)
	}
}

func TestAnEndlessLineIsNotHeld(t *testing.T) {
	var out strings.Builder
	if err := NewWriter(&out, Prefix).Write(chunk(0, 0, strings.Repeat("x", maxLineBytes))); err != nil || out.Len() < maxLineBytes {
		t.Errorf("wrote %d bytes: %v", out.Len(), err)
	}
}
