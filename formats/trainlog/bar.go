package trainlog

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"ringside/spec"
)

// drawing is one drawing of a progress bar.
type drawing struct {
	position, length int64 // the length is 0 if it is not known
	// counts is false for a bar of bytes, or of any scaled unit.
	counts bool
}

// cutBar takes apart tqdm's "title:  10%|#  | 1/10 [00:01<00:09, 1it/s, postfix]". rest is what was printed after it, on the same line.
func cutBar(text []byte) (d drawing, title, postfix, rest []byte, found bool) {
	open := 0
	for !found {
		next := bytes.IndexByte(text[open:], '[')
		if next < 0 {
			return drawing{}, nil, nil, nil, false
		}
		open += next + 1
		found = open > 2 && text[open-2] == ' ' && startsWithElapsed(text[open:])
	}
	title = text[:open-2]
	count := title[bytes.LastIndexAny(title, " |")+1:]
	title = title[:len(title)-len(count)]
	if len(count) == 0 || !isDigit(count[0]) {
		return drawing{}, nil, nil, nil, false
	}
	if percent := bytes.Index(title, []byte("%|")); percent >= 0 {
		title = bytes.TrimRight(title[:percent], "0123456789")
	}
	n := measure(count, 0)
	if n.whole && !n.isStamp && isStep(n.value) {
		d = drawing{position: int64(n.value), length: n.total, counts: true}
	}
	inside, rest := cutAtClosingBracket(text[open:])
	_, inside, _ = bytes.Cut(inside, []byte(","))  // the times
	_, postfix, _ = bytes.Cut(inside, []byte(",")) // the rate
	return d, title, postfix, rest, true
}

// startsWithElapsed matches "00:01<" and "1:00:01, ", but not a logger's "09:10:10,101".
func startsWithElapsed(text []byte) bool {
	end := skipDigits(text, 0)
	if end == 0 || !joinsDigits(text, end, ":") {
		return false
	}
	for joinsDigits(text, end, ":") {
		end = skipDigits(text, end+1)
	}
	return bytes.HasPrefix(text[end:], []byte("<")) || bytes.HasPrefix(text[end:], []byte(", "))
}

func cutAtClosingBracket(text []byte) (inside, rest []byte) {
	depth := 0
	for i, c := range text {
		switch {
		case c == '[':
			depth++
		case c == ']' && depth == 0:
			return text[:i], text[i+1:]
		case c == ']':
			depth--
		}
	}
	return text, nil
}

// isOtherBar matches the bars of rich and others, which have a count and a rate in no fixed order.
func isOtherBar(text []byte, line *report) bool {
	return line.stepConfidence == bareProgress && (bytes.Contains(text, []byte("it/s")) || bytes.Contains(text, []byte("s/it")))
}

// barStep is how far the training loop's bar has come, over all epochs.
func (r *Reader) barStep() int64 { return min(r.BarOffset+r.Bar, lastStep) }

// readBar takes a drawing, and what its title and postfix say.
func (r *Reader) readBar(d drawing, line *report, text []byte, emit Emit) {
	if line.heading != "" || !d.counts {
		r.releaseDrawn(emit)
		return
	}
	if r.Written != nil {
		r.placeWritten(d, emit)
	}
	if loss := slices.IndexFunc(line.values, value.isLoss); loss >= 0 && math.IsNaN(float64(line.values[loss].Number)) && !r.Finite {
		if d.position == 0 || bytes.Contains(text, []byte("v_num")) {
			line.dropLoss() // Lightning's mean of no steps
		}
	}
	hasResults := line.hasLoss() || slices.ContainsFunc(line.values, value.isResult)
	if !r.noteBar(d, line) || !hasResults {
		r.releaseDrawn(emit)
		return
	}
	if d.position == 0 {
		// No step has ended, so these are the last epoch's values, or those of a step that the bar will count later.
		r.ValuesLead = r.ValuesLead || r.BarOffset == 0
		r.releaseDrawn(emit)
		return
	}
	r.dropStale(line)
	if !line.hasLoss() && r.trains() && r.Basis != basisBar || r.beats(basisBar) {
		r.emitBeside(line.values, r.now(), spec.SourceBar, emit)
		return
	}
	if line.hasLoss() {
		r.rebase(basisBar)
	} else if !r.trains() {
		r.rebase(basisValues)
	}
	r.OwnBar = true
	r.holdDrawn(line.values, r.moveTo(r.barStep()), emit)
}

// noteBar follows the bar of the training loop, and reports whether this is it.
// Bars for loading come before the first loss, and those for evaluation have another length.
func (r *Reader) noteBar(d drawing, line *report) bool {
	nextEpoch := line.hasEpoch && line.epoch > r.Epoch
	switch {
	case d.length != r.BarLength && line.hasLoss() && r.Basis == basisBar:
		r.BarOffset = r.current()
	case d.length != r.BarLength && !line.hasLoss() && (r.trains() || r.OwnBar):
		return false
	case d.length != r.BarLength:
		r.BarOffset = 0
	case line.hasEpoch && line.epoch == r.Epoch-1 && d.position == d.length && r.Bar < d.length:
		return false // from a rank that is behind
	case r.WholeRun, !line.hasEpoch && !r.OwnBar && !r.trains(): // another loop may have the same length
	case r.barStartsAgain(d, nextEpoch):
		r.BarOffset = min(r.BarOffset+max(r.BarLength, r.Bar), lastStep)
	}
	if line.hasEpoch {
		r.noteEpoch(line.epoch)
	}
	r.Bar = d.position
	r.BarLength = d.length
	return true
}

// barStartsAgain reports whether a drawing is of the next epoch's bar, and not from a rank that is a little behind.
func (r *Reader) barStartsAgain(d drawing, nextEpoch bool) bool {
	backInNewEpoch := nextEpoch && r.Bar > 0 && d.position <= r.Bar
	farBack := d.position*2 < r.Bar && r.Bar*2 >= d.length
	backAtZero := d.position == 0 && r.Bar > 2
	return backInNewEpoch || farBack || backAtZero
}

// dropStale leaves out an evaluation's or an epoch's values that the bar has shown before. Lightning draws them until the next ones.
func (r *Reader) dropStale(line *report) {
	lingers := func(v value) bool {
		return v.isHeldOut() || strings.HasSuffix(v.Name, "_epoch") && !v.isLoss()
	}
	var shown digest
	for _, v := range line.values {
		if lingers(v) {
			shown = shown.withNumber(v)
		}
	}
	if shown == r.Shown {
		line.values = slices.DeleteFunc(line.values, lingers)
	}
	r.Shown = shown
}
