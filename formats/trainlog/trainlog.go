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
	Finite    bool  `json:"finite,omitempty"` // whether any loss has been
}

var worthReading = textfile.NewKeywords("loss", "norm", "epoch", "it/s", "s/it", "learning", "lr:", "lr=", " lr ", mllogMark)

// Line takes the next line. With a pattern, only that is used.
func (r *Reader) Line(text []byte, pattern *regexp.Regexp, emit Emit) {
	if pattern != nil {
		r.emit(match(pattern, text), emit)
		return
	}
	if !worthReading.In(text) {
		return
	}
	if _, record, found := bytes.Cut(text, []byte(mllogMark)); found {
		r.emitRecord(mllog(record), emit)
		return
	}
	prefix, text := textfile.CutPrefix(text)
	f := scan(text)
	if epoch, found := f.get(keyEpoch); found && isStep(math.Floor(epoch)) && int64(epoch) != r.Epoch {
		r.Epoch, r.NewEpoch = int64(epoch), true
	}
	step, stated := f.get(keyStep)
	loss, hasLoss := f.get(spec.SeriesLoss)
	isBar := bytes.Contains(text, []byte("it/s")) || bytes.Contains(text, []byte("s/it"))
	switch {
	case isBar && !hasLoss:
		// Bars for loading come before the first loss, and those for evaluation are shorter.
		if stated && isStep(step) && isStep(f.total) && (!r.Started || int64(f.total) == r.BarLength) {
			r.Bar, r.BarLength = int64(step), int64(f.total)
		}
		return
	case isBar && math.IsNaN(loss) && !r.Finite && (step == 0 || bytes.Contains(text, []byte("v_num"))):
		return // Lightning's mean of no steps
	case !hasLoss && !stated: // settings
		return
	case bytes.Contains(text, []byte("train_runtime")): // Hugging Face's closing mean
		return
	case stated:
	case prefix.Label == textfile.LabelBare && (!r.Started || int64(*prefix.Rank) > r.Last+r.Offset):
		f.put(meaning{keyStep, 1}, float64(*prefix.Rank))
	case r.Bar > 0 && r.Bar < r.BarLength && !r.Started || r.Started && r.BarLength > 0 && r.Bar >= r.Last:
		f.put(meaning{keyStep, 1}, float64(r.Bar))
	default:
		r.BarLength = 0 // it was not the bar of this loop
		if r.NewEpoch && r.Epoch > r.Last+r.Offset {
			f.put(meaning{keyStep, 1}, float64(r.Epoch-r.Offset))
		}
	}
	r.Finite = r.Finite || hasLoss && !math.IsNaN(loss)
	r.emit(f, emit)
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
		r.Started, r.First = true, printed
	case printed <= r.Last && r.NewEpoch, printed < r.Last && printed <= r.First:
		r.Offset = min(r.Offset+r.Last+max(1-printed, 0), 1<<52-1)
	case printed < r.Last: // from a rank that is behind
		return r.Offset + printed
	}
	r.Last, r.NewEpoch = printed, false
	return r.Offset + printed
}
