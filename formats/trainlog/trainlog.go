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
	// Total is the 500 of the last loss's "10/500".
	Total int64 `json:"total,omitempty"`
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
	// LastBatch is the values of an evaluation's last batch, which a summary may yet replace.
	LastBatch *held `json:"last_batch,omitempty"`
	// Listed is the first loss among settings. ListsLoss says that another has followed, so that such lines are reports.
	Listed    *held `json:"listed,omitempty"`
	ListsLoss bool  `json:"lists_loss,omitempty"`
	// Doubt and Lesser are a curve's first line, while a later one may yet change what it means.
	Doubt  *doubt      `json:"doubt,omitempty"`
	Lesser *lesserLoss `json:"lesser,omitempty"`

	LossName lossName `json:"loss_name,omitzero"`
	// HeldOutLogger says that the training loss comes from a logger with a name such as "test".
	HeldOutLogger bool `json:"held_out_logger,omitempty"`
	// WithinEpoch says that the loss's lines state their place in the epoch beside the global step, as fairseq's do.
	WithinEpoch bool `json:"within_epoch,omitempty"`

	Finite       bool `json:"finite,omitempty"`       // whether any loss was a number
	Negative     bool `json:"negative,omitempty"`     // whether the last loss was below 0
	Placeholders bool `json:"placeholders,omitempty"` // whether -1 has stood for no loss

	// Block is the printed step that heads the lines to come, plus one.
	Block int64 `json:"block,omitempty"`
	// Section is the evaluation that heads them. Batches is the length of Keras's current epoch.
	Section section `json:"section,omitzero"`
	Batches int64   `json:"batches,omitempty"`
	// Box is the rows so far of a box of names and values.
	Box *box `json:"box,omitempty"`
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
	*r.line = report{values: r.line.values[:0], loggerMayEvaluate: r.loggerMayEvaluate()}
	return r.line
}

// WorthReading tells cheaply whether a line may have a value, a step, an epoch or a progress bar.
func WorthReading(text []byte) bool {
	return endsWithValue(text) || keywords().In(text) || bytes.Contains(text, []byte("%|")) || bytes.HasSuffix(text, []byte("    ")) || mayBeOfBox(text)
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
	if !r.readBox(text, emit) && !r.readTable(text, emit) && !r.readCOCO(text, emit) {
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
	if isBar {
		r.Section = section{}
	} else {
		r.noteKerasEvaluate(line, text)
		r.joinSection(line, text)
	}
	r.nameEvaluation(line.values)
	if line.hasLoss() {
		r.noteLogger(line)
	}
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
	if isTrainerSummary(text) {
		return // means over the whole run
	}
	if line.hasLoss() && line.settings > 1 && line.stepConfidence < bareProgress && !line.hasEpoch && r.mayBeSettings(line, emit) {
		return
	}
	if line.traits&isException != 0 && len(line.values) == 0 {
		return
	}
	if line.hasEpoch && (line.epochLeads || len(line.values) > 0) && line.settings <= 1 {
		r.noteEpoch(line.epoch)
	}
	inBlock := r.joinBlock(line, text)
	if len(line.values) == 0 {
		return
	}
	r.doubtStep(line, emit)
	r.settleLastBatch(line, emit)
	r.releaseWritten(emit)
	if line.hasLoss() && line.stepConfidence > 0 && r.Drawn != nil {
		r.Drawn.Values = slices.DeleteFunc(r.Drawn.Values, value.isLoss)
	}
	r.releaseDrawn(emit)
	switch {
	case r.awaitsBar(line):
		r.Written = &held{Values: slices.Clone(line.values)}
		r.WholeRun = isTrainerLine(text) && line.hasEpoch
	case line.hasLoss():
		r.readLoss(line, label, emit)
	case inBlock:
		r.emitOthers(candidate{Values: line.values, Step: line.step, Stated: true}, emit)
	default:
		r.readOthers(line, emit)
	}
}

// isTrainerLine matches a Python dictionary, as Hugging Face's Trainer prints it.
func isTrainerLine(text []byte) bool { return bytes.HasPrefix(text, []byte("{'")) }

// isTrainerSummary matches the Trainer's last line, and the padded "  train_loss     =  0.95" that its examples print at their end.
func isTrainerSummary(text []byte) bool {
	if isTrainerLine(text) {
		return bytes.Contains(text, []byte("'train_runtime'")) && !bytes.Contains(text, []byte("'loss'"))
	}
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
