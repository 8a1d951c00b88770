package echo

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

// split reads a pipe's bytes in pieces of random sizes.
func split(pipe []byte, random *rand.Rand) (file, log string) {
	s := Splitter{
		Mask: func(data []byte, _ bool) []byte { return data },
		File: func(data []byte) { file += string(data) },
		Log:  func(data []byte) { log += string(data) },
	}
	for len(pipe) > 0 {
		size := min(1+random.IntN(1<<random.IntN(13)), len(pipe))
		s.Write(pipe[:size])
		pipe = pipe[size:]
	}
	s.Flush()
	return file, log
}

func TestTheFileHasEverythingAndTheLogOnlyTheScriptsOwn(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for trial := range 300 {
		var pipe, wantFile, wantLog bytes.Buffer
		for i := range 12 {
			line := fmt.Sprintf("%d %s%s", i, strings.Repeat("\x00\x1b_", random.IntN(1<<random.IntN(12))), []string{"\n", "\r", "\r\n"}[random.IntN(3)])
			var to io.Writer
			switch random.IntN(3) {
			case 0:
				to = io.MultiWriter(&pipe, &wantLog)
			case 1:
				to = Direct{&pipe}
			default: // through tee
				to = NewAnnouncer(&pipe, &pipe)
			}
			if _, err := io.WriteString(io.MultiWriter(to, &wantFile), line); err != nil {
				t.Fatal(err)
			}
		}
		file, log := split(pipe.Bytes(), random)
		if file != wantFile.String() || log != wantLog.String() {
			t.Fatalf("trial %d: got %d bytes for the file and %d for the log, want %d and %d", trial, len(file), len(log), wantFile.Len(), wantLog.Len())
		}
	}
}

func TestAnAnnouncedLineIsLeftOutOnlyOnce(t *testing.T) {
	var pipe bytes.Buffer
	tee := NewAnnouncer(&pipe, &pipe)
	fmt.Fprint(tee, "do")
	fmt.Fprint(tee, "ne\n")
	pipe.WriteString("done\n")
	fmt.Fprint(tee, "no end")
	tee.Finish()
	if _, log := split(pipe.Bytes(), rand.New(rand.NewPCG(7, 8))); log != "done\n" {
		t.Errorf("the log has %q, want only the script's own line", log)
	}
}
