package tfevents

import (
	"slices"
	"strings"
	"unicode"
)

var (
	// plainWords make up the names of folders that say only that logs are inside, as lightning_logs does.
	plainWords = []string{
		"log", "logs", "logdir", "dir", "run", "runs", "tb", "tensorboard", "tensorboardx", "lightning",
		"summary", "summaries", "events", "out", "output", "outputs", "results",
	}
	// countedWords stand before the number in a folder that is one of a sequence, as version_3 is.
	countedWords = []string{"version", "rank"}

	trainingSplits = []string{"train", "training"}
	// evaluationSplits leaves out test, which is as often the name of a trial run.
	evaluationSplits = []string{"val", "valid", "validation", "eval", "evaluation"}
)

// labelOf lists the parts of a folder's path that may say what its values are.
func labelOf(folder string) []string {
	return slices.DeleteFunc(strings.Split(folder, "/"), func(name string) bool {
		return isPlain(name) || isCounted(name) || hasTimestamp(name)
	})
}

func wordsOf(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func isPlain(name string) bool {
	return !slices.ContainsFunc(wordsOf(name), func(word string) bool { return !slices.Contains(plainWords, word) })
}

func isCounted(name string) bool {
	word := strings.TrimRight(name, "0123456789")
	return word != name && slices.Contains(countedWords, strings.TrimRight(word, "_-"))
}

// hasTimestamp finds 8 digits with only separators among them, as in Jan02_15-04-05_host, 20060102-1504
// and 1136214245.5. It also takes Hydra's 15-04-05.
func hasTimestamp(name string) bool {
	digits := 0
	for _, r := range name {
		switch {
		case unicode.IsDigit(r):
			digits++
		case !strings.ContainsRune("-_:. T", r):
			digits = 0
		}
		if digits == 8 {
			return true
		}
	}
	return digits == 6 && len(name) == len("15-04-05")
}

func isSplit(name string) bool {
	return isTraining(name) || slices.Contains(evaluationSplits, strings.ToLower(name))
}

func isTraining(name string) bool { return slices.Contains(trainingSplits, strings.ToLower(name)) }

// statesSplit reports whether a tag begins with its split, as train/loss and val_accuracy do.
func statesSplit(tag string) bool {
	words := wordsOf(tag)
	return len(words) > 1 && (isSplit(words[0]) || words[0] == "test")
}

// commonParts counts the parts with which two paths both start.
func commonParts(a, b []string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
