package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"ringside/formats/internal/sample"
)

func collect(lines *[]string) func(Line) {
	return func(l Line) { *lines = append(*lines, fmt.Sprintf("%d %v %s", l.Number, l.Cut, l.Text)) }
}

func TestEverySavedFormGivesTheSameLines(t *testing.T) {
	const text = "naïve\n\n\x1b[1;32mgreen\x1b[0m\x1b(B\n\r 1%\r\b\b 2%\x1b[K\n\x1b]8;;file:x\x1b\\link\x1b]0;title\a\u00a0end\n"
	want := []string{"1 false naïve", "3 false green", "4 false  1%", "4 false  2%", "5 false link end"}
	for form, data := range sample.Saved([]byte(text)) {
		var got []string
		if err := Scan(iotest.OneByteReader(bytes.NewReader(data)), collect(&got)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", form, got, err)
		}
	}
}

func TestEndlessLineIsCutAtAWordInBoundedMemory(t *testing.T) {
	var got []string
	log := io.MultiReader(strings.NewReader("head 0."), sample.Repeat("5\xff", 100<<20), strings.NewReader("\nnext"))
	allocated := sample.Allocated(func() {
		if err := Scan(log, collect(&got)); err != nil {
			t.Error(err)
		}
	})
	if want := []string{"1 true head ", "2 false next"}; !slices.Equal(got, want) || allocated > 1<<20 {
		t.Errorf("got %.40q with %d bytes allocated", got, allocated)
	}
}

func TestReadFailuresAreReturned(t *testing.T) {
	broken := errors.New("disk fault")
	for _, size := range []int64{10, 10000} {
		if err := Scan(io.MultiReader(sample.Repeat("a\n", size), iotest.ErrReader(broken)), func(Line) {}); !errors.Is(err, broken) {
			t.Errorf("after %d bytes: got %v", size, err)
		}
	}
	for text, want := range map[string]string{"\x1f\x8b\x08\x00": "gunzip", strings.Repeat("a", 1025): "larger than 1K"} {
		if _, err := ReadAll(strings.NewReader(text), 1024); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLaunchersPrefixesAreCut(t *testing.T) {
	for line, want := range map[string]string{
		" 12: text":                                "12 text",
		"[1,3]<stderr>:text":                       "3 text",
		"[prterun-a-1@1,3]<stdout>: text":          "3 text",
		"Tue Mar  4 00:44:44 2025 [1,3]<stdout>:a": "3 a",
		"1: [default2]:[rank10]: text":             "10 text",
		"[2] [7] loss":                             "2 [7] loss",
		"node-7: text":                             "none text",
		"2025-03-04T00:44:44.1Z stdout F 4: text":  "4 text",
		"RuntimeError: text":                       "none RuntimeError: text",
		"[3]<stderr>:text":                         "3 text",
		"[0] [1,9]<stdout>:text":                   "9 text",
		"EJ0001: text":                             "none EJ0001: text",
		"urllib3.exceptions.MaxRetryError: text":   "none urllib3.exceptions.MaxRetryError: text",
		"step_10 | loss":                           "none step_10 | loss",
		"step10: loss":                             "none step10: loss",
		"12:30:01 text":                            "none 12:30:01 text",
	} {
		prefix, rest := CutPrefix([]byte(line))
		rank := "none"
		if prefix.Rank != nil {
			rank = fmt.Sprint(*prefix.Rank)
		}
		if got := rank + " " + string(bytes.TrimSpace(rest)); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func FuzzLinesDoNotDependOnChunks(f *testing.F) {
	f.Add([]byte("a\r\nb\x1b[1m\rc\n\xff"), uint16(1))
	f.Add([]byte(strings.Repeat("word ", MaxLineBytes/4)+"\nLoss"), uint16(5000))
	keywords := NewKeywords("loss", "gloss", "word")
	f.Fuzz(func(t *testing.T, data []byte, size uint16) {
		var whole, pieces []string
		var once, resumed Splitter
		once.Write(data, collect(&whole))
		once.Flush(collect(&whole))
		for chunk := range slices.Chunk(data, int(size)+1) {
			resumed.Write(chunk, collect(&pieces))
			saved, _ := json.Marshal(resumed)
			resumed = Splitter{}
			if err := json.Unmarshal(saved, &resumed); err != nil {
				t.Fatal(err)
			}
		}
		resumed.Flush(collect(&pieces))
		if !slices.Equal(whole, pieces) {
			t.Errorf("%q in one piece, %q in several", whole, pieces)
		}
		lower := bytes.Clone(data)
		for i := range lower {
			lower[i] |= caseBit
		}
		if want := bytes.Contains(lower, []byte("loss")) || bytes.Contains(lower, []byte("word")); keywords.In(data) != want {
			t.Errorf("keywords in %q: want %v", data, want)
		}
		if _, rest := CutPrefix(data); !bytes.HasSuffix(data, rest) {
			t.Errorf("%q is not the end of %q", rest, data)
		}
	})
}

func TestOnlySomePrefixesStateAWorldRank(t *testing.T) {
	const none = -1
	for line, want := range map[string]int{
		"[rank3]: text\n":               3,
		"\x1b[31m[rank3]:[E101 a.cpp]":  3,
		" 12: text":                     12,
		"[1,3]<stderr>:text":            3,
		"1: [default2]:[rank10]: text":  10,
		"1: [default2]:text":            none,
		"[default0]:text":               none,
		"[3] text":                      none,
		"the peer [rank3]: went silent": none,
		"":                              none,
	} {
		got, stated := WorldRank([]byte(line))
		if !stated {
			got = none
		}
		if got != want {
			t.Errorf("%q: got %d, want %d", line, got, want)
		}
	}
}

func TestKeywordsMayBeMoreThanTheBuckets(t *testing.T) {
	var words []string
	for i := range 1000 {
		words = append(words, fmt.Sprintf("w%03d", i))
	}
	keywords := NewKeywords(words...)
	for _, word := range words {
		if !keywords.In([]byte("a " + word + " b")) {
			t.Errorf("%s is not found", word)
		}
	}
	if keywords.In([]byte("x999")) {
		t.Error("x999 is found")
	}
}
