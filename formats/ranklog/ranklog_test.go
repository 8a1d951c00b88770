package ranklog

import (
	"errors"
	"strings"
	"testing"
)

func TestRanksInterleaveByWholeLinesAndGapsAreMarked(t *testing.T) {
	var out strings.Builder
	w := NewWriter(&out, Prefix)
	err := errors.Join(w.Write(0, 0, []byte("he")), w.Write(1, 0, []byte("one\ntw")), w.Write(0, 2, []byte("llo\n")), w.Write(1, 16, []byte("end")), w.Flush())
	want := "[1] one\n[0] hello\n[1] tw\n[1] [ringside: 10 bytes dropped here, past the log quota]\n[1] end\n"
	if err != nil || out.String() != want {
		t.Errorf("wrote %q, want %q: %v", &out, want, err)
	}
}

func TestOneRankPassesThroughExactly(t *testing.T) {
	var out strings.Builder
	w := NewWriter(&out, nil)
	if err := errors.Join(w.Write(3, 0, []byte("a\r\xff")), w.Write(3, 3, []byte("b")), w.Flush()); err != nil || out.String() != "a\r\xffb" {
		t.Errorf("wrote %q: %v", &out, err)
	}
}

func TestAnEndlessLineIsNotHeld(t *testing.T) {
	var out strings.Builder
	if err := NewWriter(&out, Prefix).Write(0, 0, make([]byte, maxLineBytes)); err != nil || out.Len() < maxLineBytes {
		t.Errorf("wrote %d bytes: %v", out.Len(), err)
	}
}
