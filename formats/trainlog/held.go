package trainlog

import (
	"slices"

	"ringside/spec"
)

// mostHeld bounds the values of a line that waits, since a reader is stored and shipped often. A longer line does not wait.
const mostHeld = 64

// held is the values of a line that wait for a later one.
type held struct {
	Step   int64       `json:"step,omitempty"`
	Values []value     `json:"values"`
	Source spec.Source `json:"source,omitempty"`
}

func isNonfinite(v value) bool { return !v.Number.IsFinite() }

// Holds reports whether [Reader.Flush] has anything to give.
func (r *Reader) Holds() bool {
	return r.Drawn != nil || r.Written != nil || r.LastBatch != nil || r.Lesser != nil || r.Doubt.isLikelyStep() || r.MinusOne != nil && r.Finite
}

// HoldsNonfinite reports whether a NaN or an infinity waits for its step.
func (r *Reader) HoldsNonfinite() bool {
	return r.Written != nil && slices.ContainsFunc(r.Written.Values, isNonfinite)
}

// Flush gives the points that waited for a later line, at the end of the output.
func (r *Reader) Flush(emit Emit) {
	if r.Doubt.isLikelyStep() && r.Basis < basisBar {
		r.releaseDoubt(emit)
	}
	r.Doubt = nil
	r.releaseLesser(emit)
	r.releaseLastBatch(emit)
	r.releaseDrawn(emit)
	r.releaseWritten(emit)
	if r.Finite {
		r.releaseMinusOne(emit)
	}
}

// holdDrawn keeps a bar's values until it moves on. A loop that counts a step and then sets
// the values, as Lightning's does, first draws the new count with the values of the step before.
func (r *Reader) holdDrawn(values []value, step int64, emit Emit) {
	if len(values) > mostHeld {
		r.releaseDrawn(emit)
		r.emitValues(values, step, spec.SourceBar, emit)
		return
	}
	if r.Drawn != nil && r.Drawn.Step != step {
		r.releaseDrawn(emit)
	}
	if r.Drawn == nil {
		r.Drawn = &held{Step: step}
	}
	for _, v := range values {
		i := slices.IndexFunc(r.Drawn.Values, func(old value) bool { return old.Name == v.Name })
		if i < 0 {
			r.Drawn.Values = append(r.Drawn.Values, v)
		} else if !r.ValuesLead {
			r.Drawn.Values[i] = v
		}
	}
	hasNonfinite := slices.ContainsFunc(r.Drawn.Values, func(v value) bool { return v.isLoss() && isNonfinite(v) })
	if hasNonfinite || len(r.Drawn.Values) > mostHeld {
		r.releaseDrawn(emit)
	}
}

func (r *Reader) releaseDrawn(emit Emit) {
	if drawn := r.Drawn; drawn != nil {
		r.Drawn = nil
		r.emitValues(drawn.Values, drawn.Step, spec.SourceBar, emit)
	}
}

// placeWritten gives a line of tqdm.write its step. A fast bar is drawn only now and then, but always right after such a line.
func (r *Reader) placeWritten(d drawing, emit Emit) {
	written := r.Written
	if d.length != r.BarLength && (r.trains() || r.OwnBar) {
		return
	}
	hasLoss := slices.ContainsFunc(written.Values, value.isLoss)
	if d.position == d.length && !hasLoss {
		// This may be the bar of the evaluation that has just ended.
		written.Step = max(written.Step, d.position)
		return
	}
	r.noteBar(d, &report{})
	if r.WholeRun && hasLoss && r.trains() && r.barStep() < r.current() { // the script's next Trainer
		r.BarOffset = r.current()
	}
	r.OwnBar = true
	written.Step = 0
	r.releaseWritten(emit)
}

func (r *Reader) releaseWritten(emit Emit) {
	written := r.Written
	if written == nil {
		return
	}
	r.Written = nil
	if slices.ContainsFunc(written.Values, value.isLoss) {
		r.rebase(basisCount)
		r.emitValues(written.Values, r.guess(-1, basisCount), spec.SourceInferred, emit)
		return
	}
	r.emitValues(written.Values, max(r.now(), written.Step), spec.SourceInferred, emit)
}

// settleLastBatch gives those values of an evaluation's last batch that the next line does not sum up.
func (r *Reader) settleLastBatch(next *report, emit Emit) {
	if r.LastBatch != nil && next.stepConfidence == 0 {
		r.LastBatch.Values = slices.DeleteFunc(r.LastBatch.Values, func(old value) bool {
			return slices.ContainsFunc(next.values, func(v value) bool { return v.Name == old.Name })
		})
	}
	r.releaseLastBatch(emit)
}

func (r *Reader) releaseLastBatch(emit Emit) {
	if batch := r.LastBatch; batch != nil {
		r.LastBatch = nil
		r.emitValues(batch.Values, batch.Step, spec.SourceInferred, emit)
	}
}

// mayBeRemark holds back a sentence such as "stopped at step 90 with loss 2", which by itself must not replace a curve of guessed steps.
// Once another step is stated too, it is that curve's first point.
func (r *Reader) mayBeRemark(line *report, emit Emit) bool {
	if r.Basis < basisEpochs || r.Basis == basisStated {
		return false
	}
	first := r.Remark
	r.Remark = nil
	if first != nil && first.Step != line.step {
		r.rebase(basisStated)
		r.emitValues(first.Values, r.advance(first.Step), spec.SourcePrinted, emit)
		return false
	}
	if !line.isSentence() || r.Last == r.First || len(line.values) > mostHeld || slices.ContainsFunc(line.values, isNonfinite) {
		return false
	}
	r.Remark = &held{Step: line.step, Values: slices.Clone(line.values)}
	return true
}

// mayBeSettings holds back a loss among settings, such as the weight of a loss, until such a line comes with another.
func (r *Reader) mayBeSettings(line *report, emit Emit) bool {
	if r.ListsLoss {
		return false
	}
	loss := line.loss()
	first := r.Listed
	changed := first != nil && slices.ContainsFunc(first.Values, func(v value) bool { return v.Name == loss.Name && v.Number != loss.Number })
	if !changed && loss.Number.IsFinite() {
		r.Listed = &held{Values: []value{loss}}
		return true
	}
	r.Listed = nil
	r.ListsLoss = true
	if changed && line.stepConfidence == 0 {
		r.readLoss(&report{values: first.Values, lossConfidence: line.lossConfidence}, -1, emit)
	}
	return false
}

// isPlaceholder tells a loss of -1 that stands for none from one that is real. A real one has a neighbour
// that is another number, so the first waits for the next step's.
func (r *Reader) isPlaceholder(loss value, step int64, source spec.Source, emit Emit) bool {
	if loss.Number != -1 {
		if r.MinusOne != nil && step <= r.MinusOne.Step { // from the rank that has the loss
			r.MinusOne = nil
			r.Placeholders = true
		}
		r.releaseMinusOne(emit)
		r.Negative = loss.Number < 0
		return false
	}
	switch {
	case r.Negative:
		return false
	case r.MinusOne != nil:
		r.MinusOne = nil
		r.Placeholders = true
	case !r.Placeholders:
		r.MinusOne = &held{Step: step, Source: source, Values: []value{loss}}
	}
	return true
}

func (r *Reader) releaseMinusOne(emit Emit) {
	if r.MinusOne == nil {
		return
	}
	for _, v := range r.MinusOne.Values {
		v.emit(r.MinusOne.Step, r.MinusOne.Source, emit)
	}
	r.MinusOne = nil
}

// hasTorchtitanPlaceholder matches a line of a pipeline stage of torchtitan that has no loss. It prints -1, or the sum of several ranks' -1.
func hasTorchtitanPlaceholder(values []value) bool {
	return slices.ContainsFunc(values, func(v value) bool { return v.isLoss() && v.Number < 0 && isStep(float64(-v.Number)) }) &&
		slices.ContainsFunc(values, func(v value) bool { return v.Name == "tps" || v.Name == "wps" }) &&
		slices.ContainsFunc(values, func(v value) bool { return v.Name == "memory" })
}
