package trainlog

import (
	"bytes"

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
