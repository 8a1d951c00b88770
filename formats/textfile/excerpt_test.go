package textfile

import "testing"

func TestTheLastLineIsWhatATerminalWouldShow(t *testing.T) {
	for log, want := range map[string]string{
		"": "",
		"first\n\x1b[31mfailed\x1b[0m\n\x1b[0m\n  \n":   "failed",
		"-----\nno network was found\n-----\n=== ===\n": "no network was found",
		"10%\r99%\r\n":       "99%",
		"first\nno end \xff": "no end \uFFFD",
	} {
		if got := LastLine([]byte(log)); got != want {
			t.Errorf("%q gives %q, want %q", log, got, want)
		}
	}
}
