package slurm

import (
	"path"
	"strings"

	"ringside/spec"
)

// StartsRanks reports whether a task's command runs a launcher such as torchrun. read gives the text of a shell script, and nothing for any other word.
func StartsRanks(command []string, read func(name string) string) bool {
	for i, word := range command {
		for _, candidate := range []spec.Command{{Args: command[i:]}, {Script: word}, {Script: read(word)}} {
			if (&spec.Spec{Command: candidate}).RunsLauncher() {
				return true
			}
		}
		if strings.HasPrefix(path.Base(word), "python") || strings.HasSuffix(word, ".py") { // The rest is a script's own arguments.
			return false
		}
	}
	return false
}
