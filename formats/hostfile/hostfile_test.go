package hostfile

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"ringside/formats/internal/sample"
)

func TestRealHostfiles(t *testing.T) {
	sample.Corpus(t, "hostfiles", sample.Saved, func(t *testing.T, r io.Reader, want File) {
		if got, err := Read(r); err != nil || !slices.Equal(got.Hosts, want.Hosts) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestFormsAndFaults(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb\n": "{[{a 1} {b 1}] false}",
		"# c\na\nme@b:2\n\ta slots = 3 # x\nfe80::1": "{[{a 4} {b 2} {fe80::1 1}] true}",
		"a max-slots=8 port=22":                      "{[{a 8}] true}",
		"a\nb 8":                                     `line 2: "8" after b could be a host or a setting`,
		"a:4 slots=2":                                "line 1: gives slots twice",
		"a slots=0":                                  `line 1: slots is "0"`,
		"a slots=9 max_slots=8":                      "more than max_slots",
		"a gpus=8":                                   "not a setting",
		"\n\nnode[1-4]":                              "line 3: \"node[1-4]\" is not a host's name",
		"# nothing":                                  "names no host",
	} {
		file, err := Read(strings.NewReader(text))
		if got := fmt.Sprint(file, err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func FuzzWhatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	f.Add("a slots=2\nme@b:3\na\n::1")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		var written strings.Builder
		for _, host := range first.Hosts {
			fmt.Fprintf(&written, "%s slots=%d\n", host.Name, host.Slots)
		}
		if second, err := Read(strings.NewReader(written.String())); err != nil || !slices.Equal(first.Hosts, second.Hosts) {
			t.Fatalf("%v became %v, %v", first, second, err)
		}
	})
}
