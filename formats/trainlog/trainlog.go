// Package trainlog reads series from what training scripts print.
package trainlog

import (
	"bytes"
	"regexp"
	"slices"

	"ringside/formats/textfile"
	"ringside/spec"
)

// Emit takes one point of a series. Several ranks may print a step, so it may come more than once.
type Emit func(series string, source spec.Source, point spec.Point)

// Reader reads one process's output, line by line. The zero value is ready, and it survives JSON.
//
// The lines with the training loss set the step. Other values have the step that they state, or else the one that training has reached.
type Reader struct {
	stepCount
	Basis basis `json:"basis,omitempty"`
	Epoch int64 `json:"epoch,omitempty"`
	// Extra counts the steps of the pattern of [Reader.LineWithExtra].
	Extra stepCount `json:"extra,omitzero"`

	// Bar and BarLength are the training loop's progress bar. BarOffset is the steps of its earlier epochs.
	Bar       int64 `json:"bar,omitempty"`
	BarLength int64 `json:"bar_length,omitempty"`
	BarOffset int64 `json:"bar_offset,omitempty"`
	// OwnBar says that the bar has given values their steps, so that no other takes its place.
	OwnBar bool `json:"own_bar,omitempty"`
	// WholeRun says that the bar counts the steps of all epochs, as that of Hugging Face's Trainer does.
	WholeRun bool `json:"whole_run,omitempty"`
	// ValuesLead says that the loop sets the bar's values before it counts their step.
	ValuesLead bool `json:"values_lead,omitempty"`
	// Shown stands for the evaluation's values in the last drawing.
	Shown digest `json:"shown,omitempty"`
	// Cleared says that the bar was just wiped, as tqdm.write does before its line.
	Cleared bool `json:"cleared,omitempty"`

	// Drawn is a bar's latest values, Written a line of tqdm.write, and MinusOne a loss that may be a placeholder.
	Drawn    *held `json:"drawn,omitempty"`
	Written  *held `json:"written,omitempty"`
	MinusOne *held `json:"minus_one,omitempty"`
	// Remark is the first line to state a step after a curve of guessed ones.
	Remark *held `json:"remark,omitempty"`

	Finite       bool `json:"finite,omitempty"`       // whether any loss was a number
	Negative     bool `json:"negative,omitempty"`     // whether the last loss was below 0
	Placeholders bool `json:"placeholders,omitempty"` // whether -1 has stood for no loss

	// Block is the printed step that heads the lines to come, plus one.
	Block int64 `json:"block,omitempty"`
	// Columns and ClassColumns are the headers of the latest tables.
	Columns      string `json:"columns,omitempty"`
	ClassColumns string `json:"class_columns,omitempty"`
	// Evaluated has the last of each of MLPerf's results.
	Evaluated map[string]spec.Point `json:"evaluated,omitempty"`

	// Trained has the names of training's own results, which an evaluation's must not mix with.
	Trained []string `json:"trained,omitempty"`
	// Candidates are lines that were printed once. Shapes stands for those that came again, and Counted for those of the current step.
	Candidates []candidate `json:"candidates,omitempty"`
	Shapes     []digest    `json:"shapes,omitempty"`
	Counted    []digest    `json:"counted,omitempty"`

	// SharedEpoch and SharedBar are what [Reader.Follow] last took over. Led is the step that [Reader.Lead] last gave, plus one.
	SharedEpoch int64 `json:"shared_epoch,omitempty"`
	SharedBar   int64 `json:"shared_bar,omitempty"`
	Led         int64 `json:"led,omitempty"`

	// line is used again for each line, which keeps its values off the heap.
	line *report
}

func (r *Reader) newReport() *report {
	if r.line == nil {
		r.line = &report{}
	}
	*r.line = report{values: r.line.values[:0]}
	return r.line
}

// WorthReading tells cheaply whether a line may have a value, a step, an epoch or a progress bar.
func WorthReading(text []byte) bool {
	return endsWithValue(text) || keywords().In(text) || bytes.Contains(text, []byte("%|")) || bytes.HasSuffix(text, []byte("    "))
}

// endsWithValue matches a line that ends as "name: 3", "name=3" and a table's row do.
func endsWithValue(text []byte) bool {
	text = bytes.TrimRight(text, " |")
	start := len(text)
	for start > 0 && (isDigit(text[start-1]) || bytes.IndexByte([]byte(".,-+e"), text[start-1]) >= 0) {
		start--
	}
	if start < 2 || start == len(text) || !isDigit(text[len(text)-1]) {
		return false
	}
	before := text[start-1]
	if before == ' ' {
		before = text[start-2]
	}
	return before == ':' || before == '=' || before == ' ' || before == '\t' || before == '|'
}

// OpensBlock reports whether a line is OLMo's heading of a block. Its lines have no label, so they share no rank that the heading names.
func OpensBlock(text []byte) bool {
	return bytes.HasSuffix(text, []byte("]")) && bytes.Contains(text, []byte("[step="))
}

// Line takes the next line. With a pattern, only that is used.
func (r *Reader) Line(text []byte, pattern *regexp.Regexp, emit Emit) {
	if pattern != nil {
		emitFields(match(pattern, text), &r.stepCount, spec.SourcePattern, emit)
		return
	}
	if WorthReading(text) {
		r.Read(text, emit)
	}
}

// Read takes the next line that is [WorthReading].
func (r *Reader) Read(text []byte, emit Emit) {
	if _, record, found := bytes.Cut(text, []byte(mllogMark)); found {
		r.readMLPerf(mllog(record), emit)
		return
	}
	prefix, text := textfile.CutPrefix(text)
	if len(bytes.TrimLeft(text, " ")) == 0 {
		r.Cleared = r.BarLength > 0
		return
	}
	label := int64(-1)
	if prefix.Label == textfile.LabelBare {
		label = int64(*prefix.Rank)
	}
	if !r.readTable(text, emit) {
		r.readText(text, label, emit)
	}
	r.Cleared = false
}

// readText takes a line behind its launcher's prefix. label is the number of a "[3] " before it, or -1.
func (r *Reader) readText(text []byte, label int64, emit Emit) {
	line := r.newReport()
	d, title, postfix, rest, isBar := cutBar(text)
	if isBar {
		line.scan(title)
		line.values = slices.DeleteFunc(line.values, value.isProse)
		line.scan(postfix)
	} else {
		line.scan(text)
		isBar = isOtherBar(text, line)
		d = drawing{position: line.step, length: line.total, counts: true}
	}
	r.nameEvaluation(line.values)
	if isBar && (line.stepConfidence < namedStep || !line.hasLoss()) {
		r.readBar(d, line, text, emit)
	} else {
		r.readReport(line, text, label, emit)
	}
	if len(rest) > 0 && WorthReading(rest) {
		line = r.newReport()
		line.scan(rest)
		r.nameEvaluation(line.values)
		r.Cleared = false
		r.readReport(line, rest, -1, emit)
	}
}

// readReport takes a line that is no progress bar.
func (r *Reader) readReport(line *report, text []byte, label int64, emit Emit) {
	isTrainers := bytes.HasPrefix(text, []byte("{'"))
	if isTrainers && bytes.Contains(text, []byte("'train_runtime'")) && !bytes.Contains(text, []byte("'loss'")) || isTrainersSummary(text) {
		return // means over the whole run
	}
	if line.hasLoss() && line.settings > 1 && line.stepConfidence < bareProgress && !line.hasEpoch {
		return
	}
	if line.hasEpoch && (line.epochLeads || len(line.values) > 0) && line.settings <= 1 {
		r.noteEpoch(line.epoch)
	}
	inBlock := r.joinBlock(line, text)
	if len(line.values) == 0 {
		return
	}
	r.releaseWritten(emit)
	if line.hasLoss() && line.stepConfidence > 0 && r.Drawn != nil {
		r.Drawn.Values = slices.DeleteFunc(r.Drawn.Values, value.isLoss)
	}
	r.releaseDrawn(emit)
	switch {
	case r.awaitsBar(line):
		r.Written = &held{Values: slices.Clone(line.values)}
		r.WholeRun = isTrainers && line.hasEpoch
	case line.hasLoss():
		r.readLoss(line, label, emit)
	case inBlock:
		r.emitOthers(candidate{Values: line.values, Step: line.step, Stated: true}, emit)
	default:
		r.readOthers(line, emit)
	}
}

// isTrainersSummary matches the padded "  train_loss     =  0.95" that Hugging Face's examples print at their end.
func isTrainersSummary(text []byte) bool {
	rest, found := bytes.CutPrefix(bytes.TrimLeft(text, " "), []byte("train_loss  "))
	return found && bytes.HasPrefix(bytes.TrimLeft(rest, " "), []byte("="))
}

// awaitsBar reports whether a line is one of tqdm.write whose step the next drawing will tell.
func (r *Reader) awaitsBar(line *report) bool {
	if !r.Cleared || line.stepConfidence > 0 || line.epochLeads || len(line.values) > mostHeld || r.beats(basisCount) {
		return false
	}
	return line.hasLoss() || r.Basis != basisEpochs && r.judge(line) == surelyReport
}

// joinBlock gives a line the step that heads it, and reports whether it is one of a block's indented values.
func (r *Reader) joinBlock(line *report, text []byte) bool {
	block := r.Block
	r.Block = 0
	if len(line.values) == 0 && line.stepConfidence > 0 && line.heading == "" && line.traits == 0 {
		isNamed := line.stepConfidence >= namedStep || line.stepConfidence == looseStep
		if isNamed && (line.boxed || line.strays == 0) {
			r.Block = line.step + 1
			return false
		}
	}
	indented := bytes.HasPrefix(text, []byte("  ")) || bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t"))
	if block == 0 || line.traits != 0 || !indented && (line.stepConfidence > 0 || line.hasEpoch || len(line.values) == 0) {
		return false
	}
	if indented || !line.hasLoss() {
		r.Block = block
	}
	line.step = block - 1
	line.total = 0
	line.stepConfidence = namedStep
	line.stepLeads = true
	line.headingLeads = false
	return indented && line.strays <= 1
}

// readLoss takes a line with the training loss.
func (r *Reader) readLoss(line *report, label int64, emit Emit) {
	b := basisCount
	if line.stepConfidence > 0 {
		b = basisStated
	} else if line.epochLeads {
		b = basisEpochs
	}
	switch {
	case b == basisCount && r.Basis != basisStated && r.Led > 0: // this rank's loss, at the step that another has stated
		r.emitValues(line.values, r.now(), spec.SourceInferred, emit)
		return
	case r.beats(b):
		r.emitBeside(line.values, r.now(), spec.SourceInferred, emit)
		return
	case b == basisStated && r.mayBeRemark(line, emit):
		return
	}
	r.rebase(b)
	if hasTitansPlaceholder(line.values) {
		line.dropLoss()
	}
	if b == basisStated {
		r.emitValues(line.values, r.advance(line.step), spec.SourcePrinted, emit)
	} else {
		r.emitValues(line.values, r.guess(label, b), spec.SourceInferred, emit)
	}
}

func (r *report) dropLoss() {
	r.values = slices.DeleteFunc(r.values, value.isLoss)
	r.lossConfidence = 0
}

// emitBeside gives the values of a line whose loss other lines give better. A loss that is not finite still counts.
func (r *Reader) emitBeside(values []value, step int64, source spec.Source, emit Emit) {
	for _, v := range values {
		if v.isLoss() && v.Number.IsFinite() {
			v.Common = ""
		}
		v.emit(step, source, emit)
	}
}

func (r *Reader) emitValues(values []value, step int64, source spec.Source, emit Emit) {
	for _, v := range values {
		if v.isLoss() {
			if r.isPlaceholder(v, step, source, emit) {
				continue
			}
			r.Finite = r.Finite || v.Number.IsFinite()
		}
		v.emit(step, source, emit)
	}
}

// nameEvaluation makes the "acc" of "val loss 0.3 acc 0.9" the evaluation's, if training has one too.
func (r *Reader) nameEvaluation(values []value) {
	const mostTrained = 8
	for i, v := range values {
		if !v.isResult() || v.isLoss() || v.traits&isHeldOut != 0 {
			continue
		}
		trained := slices.Contains(r.Trained, v.Name)
		if v.prefix != "" && trained {
			values[i].holdOut(v.prefix)
		} else if v.prefix == "" && !trained && len(r.Trained) < mostTrained {
			r.Trained = append(r.Trained, v.Name)
		}
	}
}
