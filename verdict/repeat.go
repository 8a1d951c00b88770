package verdict

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"ringside/spec"
)

// IsProgramError reports whether a cause may be the program's own error. A kill from outside, a hang and a node's fault are not.
func IsProgramError(cause *spec.Cause) bool {
	origin := cause.Origin()
	return origin == spec.OriginProgram || origin == spec.OriginNone && cause.Code == spec.CauseExit
}

// countingWords come before the numbers that tell one error from another.
var countingWords = []string{"code", "step", "epoch", "iter", "iteration", "batch"}

// ErrorSignature is equal for two causes that are one error at one place in the code. Paths, the node's
// name and words with digits, such as process ids, addresses and ranks, do not count. place may be empty.
func ErrorSignature(cause *spec.Cause, place string) string {
	isSeparator := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-", r)
	}
	kept := []string{cause.Code, place}
	previous := ""
	for _, word := range strings.FieldsFunc(cause.Evidence, isSeparator) {
		word = strings.TrimRight(word, ".")
		isPath := strings.Contains(word, "/")
		counts := slices.Contains(countingWords, previous) && word != "" && unicode.IsDigit(rune(word[0]))
		varies := isPath || strings.ContainsFunc(word, unicode.IsDigit) || word == cause.Node
		if counts || !varies {
			kept = append(kept, word)
		}
		previous = strings.ToLower(word)
	}
	sum := sha256.Sum256([]byte(strings.Join(kept, " ")))
	return hex.EncodeToString(sum[:8])
}

var pythonFrame = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`File "([^"\n]+)", line (\d+)`) })

// RaisedAt is the innermost frame before an exception's message in a log, as in "train.py:88". It is empty if there is none.
func RaisedAt(log []byte, message string) string {
	const enough = 80 // A long message has been cut short.
	before, _, found := bytes.Cut(log, []byte(message[:min(len(message), enough)]))
	if !found {
		return ""
	}
	frames := pythonFrame().FindAllSubmatch(before, -1)
	if len(frames) == 0 {
		return ""
	}
	last := frames[len(frames)-1]
	return path.Base(string(last[1])) + ":" + string(last[2])
}
