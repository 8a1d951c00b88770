package trainlog

import (
	"bytes"
	"strings"
	"sync"

	"ringside/formats/textfile"
	"ringside/spec"
)

// How sure it is that a number is the step. Of two on one line, the surer wins, and then the first.
const (
	pluralStep    = iota + 1 // "iters 10", which is as often their total
	looseStep                // "batch 10"
	bareProgress             // "10/500"
	boxedProgress            // "[10/500]"
	namedStep                // "step 10"
	globalStep
)

// labels are the spellings of the step, the epoch and the series that have a common name, as [appendWords] spells them.
var labels = map[string]meaning{
	"grad norm": {spec.SeriesGradNorm, 1}, "gradient norm": {spec.SeriesGradNorm, 1}, "gnorm": {spec.SeriesGradNorm, 1},
	"gradnorm": {spec.SeriesGradNorm, 1}, "train grad norm": {spec.SeriesGradNorm, 1}, "actor grad norm": {spec.SeriesGradNorm, 1},
	"optim total grad norm": {spec.SeriesGradNorm, 1},

	"lr": {spec.SeriesLR, 1}, "learning rate": {spec.SeriesLR, 1}, "train lr": {spec.SeriesLR, 1}, "actor lr": {spec.SeriesLR, 1},
	"loss scale": {spec.SeriesLossScale, 1},

	"global step": {keyStep, globalStep}, "global steps": {keyStep, globalStep}, "num updates": {keyStep, globalStep},
	"training global step": {keyStep, globalStep}, "train global step": {keyStep, globalStep},
	"step": {keyStep, namedStep}, "iter": {keyStep, namedStep}, "iteration": {keyStep, namedStep}, "train step": {keyStep, namedStep},
	"current steps": {keyStep, namedStep}, "current step": {keyStep, namedStep}, "global step max steps": {keyStep, namedStep},
	"it": {keyStep, looseStep}, "steps": {keyStep, looseStep}, "batch": {keyStep, looseStep}, "episode": {keyStep, looseStep},
	"update": {keyStep, looseStep}, "iters": {keyStep, pluralStep}, "batch idx": {keyStep, looseStep}, "itr": {keyStep, looseStep},

	"epoch": {keyEpoch, 1}, "ep": {keyEpoch, 1}, "training epoch": {keyEpoch, 1}, "train epoch": {keyEpoch, 1},
}

// trait is a set of things that a word, or a name with that word in it, says.
type trait uint16

const (
	// isResult is a word for how well training goes. Such a number is charted the first time that it is printed.
	isResult trait = 1 << iota
	// isTuning makes a setting or a record of a result, as in "reward scale" and "best accuracy".
	isTuning
	// isHeldOut is about evaluation.
	isHeldOut
	// isQualifier turns the label after it into something else, as in "policy loss" and "time per step".
	isQualifier
	isTime
	// isSecond makes a rate after "per" or a slash, and otherwise a time.
	isSecond
	// isID, isSetting and isCounter count as a name's last word. Their numbers are no series.
	isID
	isSetting
	isCounter
	// isFiller is no part of any name.
	isFiller
	// isWrapper may stand between a name and its number.
	isWrapper
	// isAside starts a remark whose numbers are not reports, as in "saving the model of step 5".
	isAside
	// isMessage marks a line that reports nothing, unless it has the training loss.
	isMessage
	// isException is the class of an exception or a warning. Of what follows, only a loss that is not finite counts.
	isException
	// isTraining ends what a held-out word began.
	isTraining
)

const resultWords = "loss acc accuracy acc1 acc5 top1 top5 ppl perplexity bpb bpc reward rewards rew return score auc auroc bleu rouge rouge1 rouge2 rougel " +
	"wer cer map map50 miou iou dice psnr ssim fid mae mse rmse precision recall throughput tps wps ips fps mfu tflops"

var vocabulary = sync.OnceValue(func() map[string]trait {
	traits := map[string]trait{}
	for t, words := range map[trait]string{
		isResult:   resultWords + " f1",
		isTuning:   "best final initial target min max weight weights coef coeff scale factor threshold lambda ratio type mixed num use attempted",
		isHeldOut:  "val valid validate validation validating eval evaluate evaluation evaluating evaluated test testing dev sanity vali cv holdout heldout held",
		isTraining: "train training",
		isQualifier: "best final min max minimum maximum initial base peak target per total warmup clip clipping attempted " +
			"aux mlm nsp sop nll kl z router balancing box cls mask reg value policy accumulation logging save num",
		isTime:    "time timing timestamp ts date eta etc elapsed remaining runtime walltime wall duration took dt ms us mins minutes hours days",
		isSecond:  "s sec secs second seconds",
		isID:      "id pid tid uid rank gpu cuda device node host worker process proc thread port seed job run trial fold shard line lineno version code exitcode status",
		isSetting: "size epochs steps iters workers interval freq every gpus nodes params parameters",
		isCounter: "step iter iteration epoch batch idx index percentage progress train",
		isFiller:  "info debug a an the and or with at on in to from for by after has have was are got reached done finished completed am pm decreased increased improved",
		isWrapper: "is tensor tf.tensor array devicearray np.float16 np.float32 np.float64 np.int32 np.int64",
		isAside:   "saving saved resuming resumed restoring restored loaded namespace traceback",
		isMessage: "warning warn nccl config configuration args arguments hyperparameters hparams checkpoint loading downloading retrying",
	} {
		for word := range strings.FieldsSeq(words) {
			traits[word] |= t
		}
	}
	return traits
})

// keywords are the words of which a line with a report has one, unless it ends with its number.
var keywords = sync.OnceValue(func() *textfile.Keywords {
	words := []string{"norm", "epoch", "step", "iter", "batch", "episode", "update", "it/s", "s/it", "learning", "lr:", "lr=", " lr ",
		"100%", "eval", "val_", "val:", "valid", "test", "train", "ens/s", "les/s", "/sec", "per_sec", "per sec", mllogMark}
	return textfile.NewKeywords(append(words, strings.Fields(resultWords)...)...)
})

// traitsOfWord looks up one word of a line, in either case.
func traitsOfWord(word []byte) trait {
	var lower [16]byte
	if isExceptionClass(word) {
		return isException
	}
	if len(word) > len(lower) {
		return 0
	}
	for i, c := range word {
		lower[i] = c | 0x20
	}
	return vocabulary()[string(lower[:len(word)])]
}

// isExceptionClass matches "UserWarning" and "ValueError", but not a result such as "train/MeanAbsoluteError".
func isExceptionClass(word []byte) bool {
	if len(word) <= len("Warning") {
		return false
	}
	if bytes.HasSuffix(word, []byte("Error")) {
		return !bytes.ContainsAny(word, "/_")
	}
	return bytes.HasSuffix(word, []byte("Warning"))
}

// traitsOfName sums up the words of a name.
func traitsOfName(name []byte) trait {
	const anywhere = isResult | isTuning | isHeldOut | isTime
	var all, last trait
	divides := false // whether the word before is "per" or a slash
	for at := 0; at < len(name); at++ {
		start := at
		for at < len(name) && name[at] != '_' && (isLetter(name[at]) || isDigit(name[at])) {
			at++
		}
		word := name[start:at]
		last = traitsOfWord(word)
		switch {
		case last&isSecond != 0 && divides, bytes.HasSuffix(word, []byte("Loss")), bytes.HasSuffix(word, []byte("PerSec")):
			last = isResult
		case last&isSecond != 0 && (len(word) > 1 || at == len(name) && all&isResult == 0):
			last = isTime
		case divides:
			last &^= isID | isSetting | isCounter
		}
		all |= last & anywhere
		divides = string(word) == "per" || at < len(name) && name[at] == '/'
	}
	return all | last&(isID|isSetting|isCounter)
}

// evaluationPrefix is what goes before the names that follow a held-out word.
func evaluationPrefix(word []byte) string {
	switch word[0] | 0x20 {
	case 'v':
		return "val_"
	case 't':
		return "test_"
	case 'd':
		return "dev_"
	}
	return "eval_"
}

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
