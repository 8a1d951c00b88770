package trainlog

import (
	"bytes"
	"iter"
	"slices"

	"ringside/spec"
)

// How sure it is that a name is the training loss.
const (
	maybeLoss = iota + 1
	likelyLoss
	surelyLoss
)

// lossWords are the words that the training loss's name may have beside "loss". The least sure of them decides.
var lossWords = map[string]int{
	"loss": surelyLoss, "train": surelyLoss, "training": surelyLoss, "trn": surelyLoss, "lm": surelyLoss, "total": surelyLoss, "step": surelyLoss,

	"avg": likelyLoss, "avr": likelyLoss, "average": likelyLoss, "mean": likelyLoss, "batch": likelyLoss, "running": likelyLoss, "iter": likelyLoss, "current": likelyLoss,
	"global": likelyLoss, "metrics": likelyLoss, "losses": likelyLoss, "charts": likelyLoss, "actor": likelyLoss,

	"reduced": maybeLoss, "epoch": maybeLoss, "smoothed": maybeLoss,
}

// lossNames are the libraries' names that lossWords would get wrong, as [appendWords] spells them.
var lossNames = map[string]int{
	"train crossentropyloss":   likelyLoss, // OLMo
	"train ce loss":            likelyLoss, // OLMo-core
	"train samples train loss": maybeLoss,  // DeepSpeed, which counts samples
	"actor pg loss":            maybeLoss,  // verl, before it had actor/loss
	"trainloss":                surelyLoss,
	"totalloss":                surelyLoss,
	"train train loss":         0, // the closing mean of Hugging Face's Trainer
}

// LossConfidence says how sure it is that a name is the training loss's. It is 0 for any other name.
func LossConfidence(name string) int {
	var buffer [64]byte
	return lossConfidence(appendWords(buffer[:0], []byte(name)))
}

// TrainingLoss picks the name whose values are also the series "loss". It is empty if there is none.
// The order of the names does not matter.
func TrainingLoss(names iter.Seq[string]) string {
	best := ""
	bestConfidence := 0
	for name := range names {
		if name == spec.SeriesLoss {
			return name
		}
		confidence := LossConfidence(name)
		if confidence > bestConfidence || confidence == bestConfidence && name < best {
			best = name
			bestConfidence = confidence
		}
	}
	return best
}

func lossConfidence(words []byte) int {
	if !bytes.Contains(words, []byte("loss")) {
		return 0
	}
	if confidence, listed := lossNames[string(words)]; listed {
		return confidence
	}
	confidence := surelyLoss
	hasLoss := false
	for word := range bytes.SplitSeq(words, []byte(" ")) {
		confidence = min(confidence, lossWords[string(word)])
		hasLoss = hasLoss || string(word) == "loss"
	}
	if !hasLoss {
		return 0
	}
	return confidence
}

// lossName is what a reader knows of the name whose lines give the loss's curve.
type lossName struct {
	Rank int `json:"rank,omitempty"`
	// Rival is the first worse name since its last line. It takes the curve after Credit lines, so that one stray line cannot end a curve.
	Rival  digest `json:"rival,omitempty"`
	Credit int    `json:"credit,omitempty"`
}

// beats takes the next line with a loss, and reports whether its name is a worse one, as "avg loss" and "critic loss" are beside "loss".
// Only lines of the kind that gives the curve are compared.
func (l *lossName) beats(line *report, sameKind bool) bool {
	const earned, mostCredit = 2, 16
	loss := line.loss()
	rank := line.lossConfidence
	if loss.Name == spec.SeriesLoss {
		rank = surelyLoss + 1
	}
	if sameKind && rank < l.Rank {
		name := digest(0).withName(loss)
		if l.Rival == 0 {
			l.Rival = name
		}
		if name != l.Rival {
			return true
		}
		if l.Credit > 0 {
			l.Credit--
			return true
		}
	}
	if rank != l.Rank {
		l.Credit = 0
	}
	*l = lossName{Rank: rank, Credit: min(l.Credit+earned, mostCredit)}
	return false
}

// loss is the training loss of a line that has one.
func (r *report) loss() value { return r.values[slices.IndexFunc(r.values, value.isLoss)] }

// appendWords spells a name in lower case, with one space for whatever stands between its letters and digits.
func appendWords(out, name []byte) []byte {
	gap := false
	for _, c := range name {
		if c < 0x80 && !isDigit(c) && (c == '_' || !isLetter(c)) {
			gap = len(out) > 0
			continue
		}
		if gap {
			out = append(out, ' ')
			gap = false
		}
		if c >= 'A' && c <= 'Z' {
			c |= 0x20
		}
		out = append(out, c)
	}
	return out
}
