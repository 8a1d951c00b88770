package trainlog

import (
	"bytes"
	"slices"
	"strings"
)

// noteHeading takes a held-out word among the words so far to be about the rest of the line, up to a word for training.
func (s *scanner) noteHeading() {
	for _, w := range s.words[:s.count] {
		switch {
		case w.traits&isHeldOut != 0 && !isSwitchedOff(s.text[w.end:]):
			s.setHeading(s.text[w.start:w.end])
			if s.tagsLine(w) {
				s.holdOutAll(s.heading)
			}
		case w.traits&isTraining != 0 && slices.ContainsFunc(s.values, value.isHeldOut):
			s.heading = ""
			s.prefix = ""
		}
	}
}

// isSwitchedOff matches what follows the name in "eval=False" and "val: n/a".
func isSwitchedOff(rest []byte) bool {
	rest = bytes.TrimLeft(rest, ` :='"`)
	word := rest[:wordLength(rest)]
	return slices.ContainsFunc([]string{"false", "none", "null", "n/a"}, func(off string) bool { return bytes.EqualFold(word, []byte(off)) })
}

// takeEvaluationsCounter reads "val_step 3" at a line's start as "val step 3", and reports whether the number is one.
func (s *scanner) takeEvaluationsCounter(n number) bool {
	if s.count == 0 || s.stepConfidence > 0 || len(s.values) > 0 {
		return false
	}
	phase, counter, _ := bytes.Cut(s.label(s.count-1), []byte("_"))
	countsSteps := string(counter) == keyStep || string(counter) == "iter" || string(counter) == "batch"
	if !countsSteps && string(counter) != keyEpoch || traitsOfWord(phase)&isHeldOut == 0 {
		return false
	}
	s.setHeading(phase)
	if countsSteps {
		s.takeStep(n, namedStep)
	} else {
		s.takeEpoch(n)
	}
	return true
}

func (s *scanner) setHeading(word []byte) {
	if s.heading == "" {
		s.headingLeads = s.stepConfidence == 0
	}
	s.heading = evaluationPrefix(word)
}

// tagsLine reports whether a held-out word is also about the values before it, as in "loss 2 split=val" and "loss 2 (val)".
func (s *scanner) tagsLine(w word) bool {
	if len(s.values) == 0 || s.namesTraining || slices.ContainsFunc(s.values, value.isHeldOut) {
		return false
	}
	key := bytes.TrimRight(s.text[:w.start], ` :='"`)
	for _, name := range []string{"split", "phase", "mode", "stage", "subset"} {
		if bytes.HasSuffix(key, []byte(name)) {
			return true
		}
	}
	before := string(bytes.TrimLeft(s.text[min(s.valueEnd, w.start):w.start], "% "))
	after := string(bytes.TrimRight(s.text[w.end:], " "))
	return before == "(" && after == ")" || before == "[" && after == "]"
}

// placeInEvaluation keeps an evaluation's value apart from training's.
func (s *scanner) placeInEvaluation(v *value) {
	switch {
	case v.traits&isHeldOut != 0:
		v.Common = ""
		for _, w := range s.words[:s.count] {
			if w.traits&isHeldOut != 0 {
				s.prefix = evaluationPrefix(s.text[w.start:w.end])
			}
		}
	case strings.HasPrefix(v.Name, "train"):
		s.prefix = ""
	case v.Common != "" && !v.isLoss() && (!s.headingLeads || s.stepConfidence == 0): // a learning rate is training's, but not at an evaluation's step
	case s.heading != "":
		v.holdOut(s.heading)
	case s.prefix != "" && v.isLoss():
		v.holdOut(s.prefix)
	default:
		v.prefix = s.prefix
	}
}

// holdOut makes a value an evaluation's. A name with a slash is taken to be distinct already.
func (v *value) holdOut(prefix string) {
	if v.isLoss() || !strings.Contains(v.Name, "/") {
		v.Name = prefix + v.Name
	}
	v.Common = ""
	v.traits |= isHeldOut
}

// holdOutAll makes a line that was read as training's an evaluation's.
func (r *report) holdOutAll(prefix string) {
	for i, v := range r.values {
		if !v.isHeldOut() && (v.Common == "" || v.isLoss()) {
			r.values[i].holdOut(prefix)
		}
	}
	r.heading = prefix
	r.lossConfidence = 0
}

// nameEvaluation makes the "acc" of "val loss 0.3 acc 0.9" the evaluation's, if training has one too.
func (r *Reader) nameEvaluation(values []value) {
	const mostTrained = 8
	isAmbiguous := func(v value) bool { return v.isResult() && !v.isLoss() && !v.isHeldOut() }
	for _, v := range values {
		if isAmbiguous(v) && v.prefix == "" && len(r.Trained) < mostTrained && !slices.Contains(r.Trained, v.Name) {
			r.Trained = append(r.Trained, v.Name)
		}
	}
	for i, v := range values {
		if isAmbiguous(v) && v.prefix != "" && slices.Contains(r.Trained, v.Name) {
			values[i].holdOut(v.prefix)
		}
	}
}

// countsEvaluationBatches reports whether a line's step is a batch of an evaluation, and no step of training.
func (r *Reader) countsEvaluationBatches(line *report) bool {
	switch {
	case line.stepConfidence == 0:
		return false
	case line.total == 0:
		return line.headingLeads && line.step < r.Last
	case line.total == r.Total && line.step >= r.Last && line.step < line.total:
		return false
	}
	return line.headingLeads || r.Total > 0 && line.total != r.Total && slices.ContainsFunc(line.values, value.isHeldOut)
}

// section is an evaluation whose values follow on lines that do not say so themselves.
type section struct {
	Prefix string `json:"prefix"`
	// TakesNext says that the next line belongs to it even if it is not indented.
	TakesNext bool `json:"takes_next,omitempty"`
	// HasLoss says that it has had its loss, so another one is training's.
	HasLoss bool `json:"has_loss,omitempty"`
}

// joinSection gives an evaluation the lines under a title such as "Validation:", and the summary that follows its batches.
func (r *Reader) joinSection(line *report, text []byte) {
	const longestTitle = 4
	open := r.Section
	r.Section = section{}
	switch {
	case line.traits != 0, line.namesTraining:
	case line.heading != "" && line.headingLeads && line.total > 0:
		if r.Basis == basisStated { // so a line with no step cannot be training's
			r.Section = section{Prefix: line.heading, TakesNext: true}
		}
	case line.heading != "" && len(line.values) == 0 && line.strays <= longestTitle:
		hasColon := bytes.HasSuffix(bytes.TrimRight(text, " "), []byte(":"))
		r.Section = section{Prefix: line.heading, TakesNext: hasColon || open.TakesNext}
	case open.Prefix == "", line.heading != "", line.stepConfidence > 0, line.hasEpoch, open.HasLoss && line.hasLoss():
	case open.TakesNext || isIndented(text):
		r.Section = section{Prefix: open.Prefix, HasLoss: open.HasLoss || line.hasLoss()}
		line.holdOutAll(open.Prefix)
	}
}

// noteKerasEvaluate tells the lines of Keras's evaluate from those of fit. They look the same, but count other batches under no new "Epoch 2/9".
func (r *Reader) noteKerasEvaluate(line *report, text []byte) {
	if line.hasEpoch && len(line.values) == 0 && line.strays == 0 {
		r.Batches = 0
	}
	if line.stepConfidence != bareProgress || !line.hasLoss() || line.hasEpoch || r.Epoch == 0 {
		return
	}
	if !bytes.Contains(text, []byte("s/step")) && !bytes.Contains(text, []byte(" - ETA: ")) {
		return
	}
	if r.Batches == 0 {
		r.Batches = line.total
	}
	if line.total != r.Batches {
		line.holdOutAll("eval_")
		line.headingLeads = true
	}
}
