package trainlog

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"

	"ringside/spec"
)

// What a number on a line can be, beside the value of a series.
const (
	keyStep  = "step"
	keyEpoch = "epoch"
)

// meaning is what a label stands for. Of two on one line, the surer wins, and then the first.
type meaning struct {
	key      string
	sureness int
}

// labels are in lower case, with spaces for underscores, dashes and slashes.
var labels = map[string]meaning{
	"loss": {spec.SeriesLoss, 3}, "lm loss": {spec.SeriesLoss, 3}, "train loss": {spec.SeriesLoss, 3}, "training loss": {spec.SeriesLoss, 3},
	"loss train": {spec.SeriesLoss, 3}, "total loss": {spec.SeriesLoss, 3}, "train loss step": {spec.SeriesLoss, 3}, "step loss": {spec.SeriesLoss, 3},
	"avg loss": {spec.SeriesLoss, 2}, "average loss": {spec.SeriesLoss, 2}, "mean loss": {spec.SeriesLoss, 2}, "batch loss": {spec.SeriesLoss, 2},
	"running loss": {spec.SeriesLoss, 2}, "reduced train loss": {spec.SeriesLoss, 1},

	"grad norm": {spec.SeriesGradNorm, 1}, "gradient norm": {spec.SeriesGradNorm, 1}, "gnorm": {spec.SeriesGradNorm, 1},
	"gradnorm": {spec.SeriesGradNorm, 1}, "train grad norm": {spec.SeriesGradNorm, 1},
	"lr": {spec.SeriesLR, 1}, "learning rate": {spec.SeriesLR, 1}, "train lr": {spec.SeriesLR, 1},
	"loss scale": {spec.SeriesLossScale, 1},

	"global step": {keyStep, 4}, "num updates": {keyStep, 4}, "step": {keyStep, 3}, "iter": {keyStep, 3}, "iteration": {keyStep, 3},
	"train step": {keyStep, 3}, "it": {keyStep, 1}, "steps": {keyStep, 1}, "batch": {keyStep, 1}, "epoch": {keyEpoch, 1},
}

// progressSureness ranks a bare "10/500" among the labels of a step.
const progressSureness = 2

// qualifiers turn the label after them into something else, as in "best loss" and "time per step".
var qualifiers = set("best final min max minimum maximum initial base peak target per total warmup clip clipping attempted " +
	"aux mlm nsp sop nll kl z router balancing box cls mask reg value policy")

// heldOut marks the rest of a line as not about training.
var heldOut = set("val valid validation validating eval evaluation evaluating test testing dev")

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

type field struct {
	key      string
	value    float64
	sureness int
}

// fields is the numbers that one line labels.
type fields struct {
	found []field
	total float64 // the 500 of "10/500"
}

func (f *fields) get(key string) (float64, bool) {
	for _, field := range f.found {
		if field.key == key {
			return field.value, true
		}
	}
	return 0, false
}

func (f *fields) put(m meaning, value float64) {
	for i := range f.found {
		if f.found[i].key == m.key {
			if m.sureness > f.found[i].sureness {
				f.found[i] = field{m.key, value, m.sureness}
			}
			return
		}
	}
	f.found = append(f.found, field{m.key, value, m.sureness})
}

var spaced = strings.NewReplacer("_", " ", "-", " ", "/", " ")

// scan reads a line as words, of which the last few label the number that follows them.
func scan(text []byte) (f fields) {
	var words [3]string // the nearest first
	for at := 0; at < len(text); {
		rest := text[at:]
		value, size := number(rest)
		switch {
		case size > 0:
			m := label(words)
			digits := isWhole(rest[:size])
			total, isProgress := progress(rest[size:])
			if m.key == "" && digits && isProgress && (at == 0 || text[at-1] != '/') {
				m = meaning{keyStep, progressSureness}
				f.total = max(f.total, total)
			}
			if m.key == keyStep && digits {
				value, size = withThousands(rest, size)
			}
			if m.key != "" && (m.key != keyStep || digits) && (size == len(rest) || !isLetter(rest[size])) {
				f.put(m, value)
			}
			words = [3]string{}
		case isLetter(rest[0]):
			for size < len(rest) && (isLetter(rest[size]) || isDigit(rest[size]) || size+1 < len(rest) && isJoiner(rest[size]) && isLetter(rest[size+1])) {
				size++
			}
			switch word := strings.ToLower(string(rest[:size])); {
			case heldOut[word]:
				return f
			case word != "is" && word != "tensor":
				words = [3]string{word, words[0], words[1]}
			}
		default:
			if size = 1; strings.IndexByte(" \t:='\"([", rest[0]) < 0 {
				words = [3]string{}
			}
		}
		at += size
	}
	return f
}

func label(words [3]string) meaning {
	if words[0] == "" {
		return meaning{}
	}
	name := spaced.Replace(words[0])
	if m, known := labels[words[1]+" "+name]; known {
		if qualifiers[words[2]] {
			return meaning{}
		}
		return m
	}
	if qualifiers[words[1]] {
		return meaning{}
	}
	return labels[name]
}

// number reads the number that text starts with. Its size is 0 if there is none.
func number(text []byte) (value float64, size int) {
	if text[0] == '-' || text[0] == '+' {
		size = 1
	}
	for _, word := range []string{"nan", "infinity", "inf"} {
		if end := size + len(word); end <= len(text) && text[size]|0x20 == word[0] && strings.EqualFold(string(text[size:end]), word) &&
			(end == len(text) || !isLetter(text[end])) {
			if word == "nan" {
				return math.NaN(), end // C prints -nan, which ParseFloat refuses
			}
			value, _ = strconv.ParseFloat(string(text[:end]), 64)
			return value, end
		}
	}
	start := size
	if size = skipDigits(text, size); size+1 < len(text) && text[size] == '.' && isDigit(text[size+1]) {
		size = skipDigits(text, size+1)
	}
	if size == start {
		return 0, 0
	}
	if size+1 < len(text) && text[size]|0x20 == 'e' {
		exponent := size + 1
		if text[exponent] == '-' || text[exponent] == '+' {
			exponent++
		}
		if end := skipDigits(text, exponent); end > exponent {
			size = end
		}
	}
	value, _ = strconv.ParseFloat(string(text[:size]), 64) // out of range is an infinity
	return value, size
}

// progress reads the "/500" of "10/500", which a date does not pass for.
func progress(text []byte) (total float64, found bool) {
	if len(text) == 0 || text[0] != '/' {
		return 0, false
	}
	text = bytes.TrimLeft(text[1:], " ")
	end := skipDigits(text, 0)
	total, err := strconv.ParseFloat(string(text[:end]), 64)
	return total, err == nil && (end == len(text) || text[end] != '/' && text[end] != '.' && !isLetter(text[end]))
}

var grouped = regexp.MustCompile(`^(\d{1,3}(?:,\d{3})+)(?:$|[^\d.])`)

// withThousands reads a whole number of the given size, or the whole of "12,000".
func withThousands(text []byte, size int) (float64, int) {
	if size < len(text) && text[size] == ',' {
		if m := grouped.FindSubmatch(text[:min(len(text), 24)]); m != nil {
			size = len(m[1])
		}
	}
	value, _ := strconv.ParseFloat(strings.ReplaceAll(string(text[:size]), ",", ""), 64)
	return value, size
}

func skipDigits(text []byte, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

func isWhole(text []byte) bool { return skipDigits(text, 0) == len(text) }
func isDigit(c byte) bool      { return c >= '0' && c <= '9' }
func isLetter(c byte) bool     { return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' }
func isJoiner(c byte) bool     { return c == '-' || c == '/' || c == '.' }
