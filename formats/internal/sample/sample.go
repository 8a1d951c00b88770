// Package sample gives the readers' tests their files, in the forms that users bring.
package sample

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"ringside/internal/testenv"
)

// Saved is text as it is, and as Windows' editors and shells would save it.
func Saved(text []byte) map[string][]byte {
	crlf := bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	utf16 := func(order unicode.Endianness) []byte {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(crlf) // it replaces what it cannot encode
		return encoded
	}
	return map[string][]byte{
		"as it is":          text,
		"CRLF":              crlf,
		"BOM":               append([]byte("\uFEFF"), crlf...),
		"UTF-16":            utf16(unicode.LittleEndian),
		"UTF-16 big-endian": utf16(unicode.BigEndian),
		"no last newline":   bytes.TrimRight(text, "\n"),
	}
}

// Logged is [Saved], and text as each launcher would label it.
func Logged(text []byte) map[string][]byte {
	forms := Saved(text)
	for _, prefix := range []string{
		" 0: ", "[1,0]<stdout>:", "[prterun-n1-77@1,0]<stdout>: ", "[0] ", "[default0]:", "gpu-17: ", "10.0.0.7: ",
		"[pod/job-0/main] 2025-03-04T00:44:44.123456789Z ", "\x1b[36mworker-1  | \x1b[0m", "\x1b[2m(Worker pid=12)\x1b[0m ",
	} {
		var labelled []byte
		for line := range bytes.Lines(text) {
			labelled = append(append(labelled, prefix...), line...)
		}
		forms["behind "+prefix] = labelled
	}
	return forms
}

// Corpus runs check on every form of every real file in a folder of the
// reference data, with the answers that its expected.json gives.
func Corpus[Want any](t *testing.T, folder string, forms func([]byte) map[string][]byte, check func(*testing.T, io.Reader, Want)) {
	t.Helper()
	read := func(name string) []byte {
		data, err := os.ReadFile(testenv.NeedData(t, "corpus", folder, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var expected map[string]Want
	if err := json.Unmarshal(read("expected.json"), &expected); err != nil || len(expected) == 0 {
		t.Fatalf("%s has no expected answers: %v", folder, err)
	}
	for name, want := range expected {
		for form, data := range forms(read(name)) {
			t.Run(name+"/"+form, func(t *testing.T) { check(t, bytes.NewReader(data), want) })
		}
	}
}

// Repeat is size bytes of text, over and over, which are never all in memory.
func Repeat(text string, size int64) io.Reader {
	return io.LimitReader(&cycle{block: bytes.Repeat([]byte(text), 1+4096/len(text))}, size)
}

type cycle struct {
	block []byte
	at    int
}

func (c *cycle) Read(p []byte) (int, error) {
	n := copy(p, c.block[c.at:])
	c.at = (c.at + n) % len(c.block)
	return n, nil
}

// Allocated is how many bytes f allocates in all.
func Allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
