package trainlog

import (
	"strings"

	"ringside/spec"
)

// The keys of the numbers on a line that are not the values of series.
const (
	keyStep  = "step"
	keyEpoch = "epoch"
)

// meaning is what a label stands for. Of two on one line, the more confident wins, and then the first.
type meaning struct {
	key        string
	confidence int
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

// progressConfidence ranks a bare "10/500" among the labels of a step.
const progressConfidence = 2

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
	key        string
	value      float64
	confidence int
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
	if f.found == nil {
		f.found = make([]field, 0, 4)
	}
	for i := range f.found {
		if f.found[i].key == m.key {
			if m.confidence > f.found[i].confidence {
				f.found[i] = field{m.key, value, m.confidence}
			}
			return
		}
	}
	f.found = append(f.found, field{m.key, value, m.confidence})
}

// lastWords is the words before a number, in lower case, with the nearest first.
type lastWords [3][]byte

// scan reads a line as words, of which the last few label the number that follows them.
func scan(text []byte) (f fields) {
	var buffer [256]byte // which keeps a line of usual length off the heap
	text = appendLower(buffer[:0], text)
	var words lastWords
	for at := 0; at < len(text); {
		rest := text[at:]
		if size := numberLength(rest); size > 0 {
			afterSlash := at > 0 && text[at-1] == '/'
			at += f.readNumber(rest, size, words.meaning(), afterSlash)
			words = lastWords{}
			continue
		}
		if !isLetter(rest[0]) {
			if strings.IndexByte(" \t:='\"([", rest[0]) < 0 { // these may stand between a label and its number
				words = lastWords{}
			}
			at++
			continue
		}
		word := rest[:wordLength(rest)]
		if heldOut[string(word)] {
			return f
		}
		if string(word) != "is" && string(word) != "tensor" {
			words = lastWords{word, words[0], words[1]}
		}
		at += len(word)
	}
	return f
}

// readNumber keeps the number of the given size that text starts with, if it means anything. It returns how many bytes it took.
func (f *fields) readNumber(text []byte, size int, m meaning, afterSlash bool) int {
	whole := isWhole(text[:size])
	if m.key == "" && whole && !afterSlash {
		if total, isProgress := progress(text[size:]); isProgress {
			m = meaning{keyStep, progressConfidence}
			f.total = max(f.total, total)
		}
	}
	if m.key == "" || m.key == keyStep && !whole {
		return size
	}
	var value float64
	if m.key == keyStep {
		value, size = withThousands(text, size)
	} else {
		value = parseNumber(text[:size])
	}
	hasUnit := size < len(text) && isLetter(text[size])
	if !hasUnit {
		f.put(m, value)
	}
	return size
}

func appendLower(out, text []byte) []byte {
	out = append(out, text...)
	for i, c := range out {
		if c >= 'A' && c <= 'Z' {
			out[i] = c | 0x20
		}
	}
	return out
}

// wordLength measures the word that text starts with. Joiners may hold its parts together, as in "train/loss".
func wordLength(text []byte) int {
	for i, c := range text {
		joins := isJoiner(c) && i+1 < len(text) && isLetter(text[i+1])
		if !isLetter(c) && !isDigit(c) && !joins {
			return i
		}
	}
	return len(text)
}

// meaning looks up the last two words as a label, and then the last one alone.
func (w *lastWords) meaning() meaning {
	if len(w[0]) == 0 {
		return meaning{}
	}
	var buffer [64]byte
	pair := append(buffer[:0], w[1]...)
	pair = append(pair, ' ')
	for _, c := range w[0] {
		if c == '_' || c == '-' || c == '/' {
			c = ' '
		}
		pair = append(pair, c)
	}
	m, known := labels[string(pair)]
	before := w[2]
	if !known {
		m = labels[string(pair[len(w[1])+1:])]
		before = w[1]
	}
	if qualifiers[string(before)] {
		return meaning{}
	}
	return m
}
