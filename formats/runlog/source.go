package runlog

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"ringside/formats/textfile"
	"ringside/formats/trainlog"
)

// sourceOf tells who printed a line with values. source is empty if nothing tells it from the stream's other processes.
func (w *Watch) sourceOf(line []byte) (source string, worldRank int) {
	if !w.launcher {
		return "", UnknownRank
	}
	prefix, text := textfile.CutPrefix(line)
	worldRank, stated := prefix.WorldRank()
	// srun starts no more tasks than there are slots, so a larger "12: " is the script's own.
	if prefix.Label == textfile.LabelSlurm && !w.saved && worldRank >= w.slots {
		stated = false
	}
	if !stated && !trainlog.OpensBlock(text) {
		worldRank, stated = w.rankInText(text)
	}
	switch {
	case stated:
		return strconv.Itoa(worldRank), worldRank
	case prefix.Local, w.saved && prefix.Label != textfile.LabelBare:
		return prefix.Source, UnknownRank
	}
	return "", UnknownRank
}

// rankOfRecord is the world rank that a record states.
func (w *Watch) rankOfRecord(record trainlog.Record) int {
	if !w.launcher {
		return UnknownRank
	}
	if worldRank, stated := record.Whole("world_rank", "global_rank"); stated && worldRank <= math.MaxInt32 {
		return int(worldRank)
	}
	// A plain "rank" may be a metric.
	if worldRank, stated := record.Whole("rank"); stated && worldRank < int64(w.slots) {
		return int(worldRank)
	}
	return UnknownRank
}

// beforeWorldRank has the words that may come before "rank". Any other may make it something else, as in "local rank" or "LoRA rank".
var beforeWorldRank = []string{"", "global", "world", "on", "from", "info"}

// rankInText finds a script's own statement of its rank, such as "rank 3", "[Rank3]" or "global_rank=3".
// Within a line "rank" may also be a metric, so there it counts only if the run has room for such a rank.
func (w *Watch) rankInText(text []byte) (worldRank int, stated bool) {
	const word = "rank"
	for end := 0; ; {
		next := bytes.IndexAny(text[end:], "kK")
		if next < 0 {
			return 0, false
		}
		end += next + 1
		start := end - len(word)
		if start < 0 || !bytes.EqualFold(text[start:end], []byte(word)) {
			continue
		}
		if !slices.Contains(beforeWorldRank, strings.ToLower(string(lastWord(text[:start])))) {
			continue
		}
		worldRank, stated := leadingRank(bytes.TrimLeft(text[end:], ` =:'"`))
		leads := len(bytes.TrimLeft(text[:start], " [(")) == 0
		if stated && (leads || worldRank < w.slots) {
			return worldRank, true
		}
	}
}

// lastWord is the word that text ends with, but for one space or joining mark.
func lastWord(text []byte) []byte {
	if n := len(text); n > 0 && strings.IndexByte(" _-/.", text[n-1]) >= 0 {
		text = text[:n-1]
	}
	start := len(text)
	for start > 0 && isLetter(text[start-1]) {
		start--
	}
	return text[start:]
}

// leadingRank reads the whole number that text starts with.
func leadingRank(text []byte) (rank int, found bool) {
	const mostDigits = 7
	rest := bytes.TrimLeft(text, "0123456789")
	digits := text[:len(text)-len(rest)]
	if len(digits) > mostDigits || len(rest) > 0 && (rest[0] == '.' || isLetter(rest[0])) {
		return 0, false
	}
	rank, err := strconv.Atoi(string(digits))
	return rank, err == nil
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
