package cli

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOnlyTildeDotAtTheStartOfALineLeaves(t *testing.T) {
	for _, c := range []struct {
		typed, passed string
		leaves        bool
	}{
		{"~.", "", true},
		{"ls\r~.", "ls\r", true},
		{"ls\x03~.", "ls\x03", true},
		{"ls ~.", "ls ~.", false},
		{"~/bin/x\r", "~/bin/x\r", false},
		{"~~.", "~.", false},
		{"~\r~.", "~\r", true},
	} {
		for _, keys := range []io.Reader{strings.NewReader(c.typed), iotest.OneByteReader(strings.NewReader(c.typed))} {
			left := false
			passed, _ := io.ReadAll(&escapeReader{keys: keys, leave: func() { left = true }})
			if string(passed) != c.passed || left != c.leaves {
				t.Errorf("%q passed %q and left=%v, want %q and left=%v", c.typed, passed, left, c.passed, c.leaves)
			}
		}
	}
}
