// Package trainlog reads loss, gradient norm and learning rate from what training scripts print.
package trainlog

import (
	"bytes"
	"math"
	"regexp"

	"ringside/formats/textfile"
	"ringside/spec"
)

// Emit takes one point of a series. Several ranks may print a step, so it may come more than once.
type Emit func(series string, point spec.Point)

// Reader reads one process's output, line by line. The zero value is ready, and it survives JSON.
//
// A line's step is the one that it states, or else that of the latest progress
// bar, or else one more than the last. Steps that start again with each epoch are counted on.
type Reader struct {
	Started bool  `json:"started,omitempty"`
	First   int64 `json:"first,omitempty"`  // as printed
	Last    int64 `json:"last,omitempty"`   // as printed
	Offset  int64 `json:"offset,omitempty"` // the steps of earlier epochs

	Epoch     int64 `json:"epoch,omitempty"`
	NewEpoch  bool  `json:"new_epoch,omitempty"` // since the last step
	Bar       int64 `json:"bar,omitempty"`
	BarLength int64 `json:"bar_length,omitempty"`
	Finite    bool  `json:"finite,omitempty"` // whether any loss was a number

	// SharedEpoch and SharedBar are what [Reader.Follow] last took over.
	SharedEpoch int64 `json:"shared_epoch,omitempty"`
	SharedBar   int64 `json:"shared_bar,omitempty"`
}

var keywords = textfile.NewKeywords("loss", "norm", "epoch", "it/s", "s/it", "learning", "lr:", "lr=", " lr ", mllogMark)

// WorthReading tells cheaply whether a line may have a value, an epoch or a progress bar in a common spelling.
func WorthReading(text []byte) bool { return keywords.In(text) }

// Line takes the next line. With a pattern, only that is used.
func (r *Reader) Line(text []byte, pattern *regexp.Regexp, emit Emit) {
	if pattern != nil {
		r.emit(match(pattern, text), emit)
		return
	}
	if !WorthReading(text) {
		return
	}
	if _, record, found := bytes.Cut(text, []byte(mllogMark)); found {
		r.emitRecord(mllog(record), emit)
		return
	}
	prefix, text := textfile.CutPrefix(text)
	f := scan(text)
	if epoch, found := f.get(keyEpoch); found && isStep(math.Floor(epoch)) {
		r.noteEpoch(int64(epoch))
	}
	step, stated := f.get(keyStep)
	loss, hasLoss := f.get(spec.SeriesLoss)
	isBar := bytes.Contains(text, []byte("it/s")) || bytes.Contains(text, []byte("s/it"))
	switch {
	case isBar && !hasLoss:
		if stated && isStep(step) && isStep(f.total) {
			r.noteBar(int64(step), int64(f.total))
		}
		return
	case isBar && math.IsNaN(loss) && !r.Finite && (step == 0 || bytes.Contains(text, []byte("v_num"))):
		return // Lightning's mean of no steps
	case !hasLoss && !stated: // settings
		return
	case bytes.Contains(text, []byte("train_runtime")): // Hugging Face's closing mean
		return
	}
	if !stated {
		if implied, found := r.impliedStep(prefix); found {
			f.put(meaning{keyStep, 1}, float64(implied))
		}
	}
	if hasLoss && !math.IsNaN(loss) {
		r.Finite = true
	}
	r.emit(f, emit)
}

// Follow takes over the latest epoch and progress bar of the reader of a log's unlabelled lines.
// One rank usually prints those for all, and without a label.
func (r *Reader) Follow(shared *Reader) {
	if shared.Epoch != r.SharedEpoch {
		r.SharedEpoch = shared.Epoch
		r.noteEpoch(shared.Epoch)
	}
	if shared.Bar != r.SharedBar {
		r.SharedBar = shared.Bar
		r.noteBar(shared.Bar, shared.BarLength)
	}
}

func (r *Reader) noteEpoch(epoch int64) {
	if epoch != r.Epoch {
		r.Epoch = epoch
		r.NewEpoch = true
	}
}

// noteBar keeps the bar of the training loop. Bars for loading come before the first loss, and those for evaluation have another length.
func (r *Reader) noteBar(position, length int64) {
	if !r.Started || length == r.BarLength {
		r.Bar = position
		r.BarLength = length
	}
}

// impliedStep finds the step of a line that labels none, from its "[3] " prefix, the progress bar or the epoch.
func (r *Reader) impliedStep(prefix textfile.Prefix) (step int64, found bool) {
	last := r.Last + r.Offset
	switch {
	case prefix.Label == textfile.LabelBare && (!r.Started || int64(*prefix.Rank) > last):
		return int64(*prefix.Rank), true
	case !r.Started && r.Bar > 0 && r.Bar < r.BarLength:
		return r.Bar, true
	case r.Started && r.BarLength > 0 && r.Bar >= r.Last:
		return r.Bar, true
	}
	r.BarLength = 0 // it was not the bar of this loop
	return r.Epoch - r.Offset, r.NewEpoch && r.Epoch > last
}

// emitRecord is for MLPerf's lines, whose keys count in different units and never start again.
func (r *Reader) emitRecord(f fields, emit Emit) {
	step, stated := f.get(keyStep)
	if !stated {
		r.emit(f, emit)
		return
	}
	for _, field := range f.found {
		if field.key != keyStep {
			emit(field.key, spec.Point{Step: int64(step), Value: spec.Float(field.value)})
		}
	}
}

func (r *Reader) emit(f fields, emit Emit) {
	step := int64(-1)
	for _, field := range f.found {
		if field.key == keyStep || field.key == keyEpoch {
			continue
		}
		if step < 0 {
			printed, stated := f.get(keyStep)
			if !stated || !isStep(printed) {
				printed = float64(r.Last + 1)
			}
			step = r.advance(int64(printed))
		}
		emit(field.key, spec.Point{Step: step, Value: spec.Float(field.value)})
	}
}

// advance turns a printed step into one of the whole run.
func (r *Reader) advance(printed int64) int64 {
	switch {
	case !r.Started:
		r.Started = true
		r.First = printed
	case printed <= r.Last && r.NewEpoch, printed < r.Last && printed <= r.First:
		r.Offset = min(r.Offset+r.Last+max(1-printed, 0), 1<<52-1)
	case printed < r.Last: // from a rank that is behind
		return r.Offset + printed
	}
	r.Last = printed
	r.NewEpoch = false
	return r.Offset + printed
}
