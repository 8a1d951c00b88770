package worldlog

import (
	"slices"
	"strings"
	"testing"
)

func TestARanksLinesAreTheSameWhereverChunksEnd(t *testing.T) {
	long := strings.Repeat("x", 3000)
	for name, c := range map[string]struct{ log, want string }{
		"PyTorch":          {"[rank3]: a\n[rank30]: b\nplain\n[rank3]: c", "[rank3]: a\n[rank3]: c"},
		"mpirun":           {"[1,2]<stdout>:a\n[1,3]<stderr>:b\n[1,3]<stdout>:open", "[1,3]<stderr>:b\n[1,3]<stdout>:open"},
		"srun":             {" 3: a\n13: b\n", " 3: a\n"},
		"a local rank":     {"[default3]:a\n[default0]:[rank3]: b\n", "[default0]:[rank3]: b\n"},
		"stacked labels":   {"3: [rank24]: a\n0: [rank3]: b\n3: [default1]:c\n", "0: [rank3]: b\n"},
		"a later mention":  {"waiting for [rank3]: a\n", ""},
		"long lines":       {long + "[rank3]: a\n[rank3]: " + long + "\n", "[rank3]: " + long + "\n"},
		"carriage returns": {"[rank3]: 1%\r 2%\r[rank2]: 1%\r\n[rank3]: a\r\nb\n", "[rank3]: 1%\r 2%\r[rank3]: a\r\n"},
	} {
		for _, size := range []int{1, 2, 3, 7, 11, 1 << 20} {
			selector := NewSelector(3)
			var got []byte
			for chunk := range slices.Chunk([]byte(c.log), size) {
				got = append(got, selector.Select(chunk)...)
			}
			if string(got) != c.want {
				t.Errorf("%s in chunks of %d: got %.200q, want %.200q", name, size, got, c.want)
			}
		}
	}
}

func TestTheRestOfALineIsNotTakenForItsStart(t *testing.T) {
	selector := NewSelector(3)
	selector.SkipLine()
	if got, want := string(selector.Select([]byte("3: the end of 13's line\n3: a\n"))), "3: a\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
