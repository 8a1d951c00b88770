package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"
	"strings"
	"unicode"

	"ringside/store"
)

// programOf names a user's program. It leaves out the env and the settings, in which the runs of a sweep differ.
// Taking two programs for one only delays a drain, whereas taking one for several can drain a sound node.
func programOf(run *store.Run) string {
	s := &run.Spec
	command := s.Command.Script + " " + strings.Join(s.Command.Args, " ")
	kept := []string{run.UserName, string(s.Kind)}
	previous := ""
	for word := range strings.FieldsSeq(command) {
		switch {
		case slices.Contains([]string{".py", ".sh"}, path.Ext(word)):
			kept = append(kept, path.Base(word))
		case !isSetting(word, previous):
			kept = append(kept, word)
		}
		previous = word
	}
	sum := sha256.Sum256([]byte(strings.Join(kept, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// isSetting reports whether a word of a command is a long option or its value, is NAME=VALUE, or has a digit.
func isSetting(word, previous string) bool {
	isValue := strings.HasPrefix(previous, "--") && !strings.Contains(previous, "=")
	return isValue || strings.HasPrefix(word, "--") || strings.Contains(word, "=") || strings.ContainsFunc(word, unicode.IsDigit)
}
