package trainlog

import (
	"slices"

	"ringside/spec"
)

// doubt is a curve's first line, whose "batch=32" may be its step or a setting. Until that number moves, such lines
// are read as if they stated no step. Stated steps then replace that curve, since theirs is the better source.
type doubt struct {
	held
	Epoch          int64 `json:"epoch,omitempty"`
	LossConfidence int   `json:"loss_confidence"`
	// Unlikely says that the number has come again with another loss, or that there was a curve before it.
	Unlikely bool `json:"unlikely,omitempty"`
}

func (d *doubt) isLikelyStep() bool { return d != nil && !d.Unlikely }

// doubtStep takes a loosely named step off a line, unless it has been seen to move.
func (r *Reader) doubtStep(line *report, emit Emit) {
	d := r.Doubt
	switch {
	case !line.hasLooseStep() || line.total > 0:
		return
	case d == nil:
		if !r.mayStartWithSetting(line) {
			return
		}
		r.Doubt = &doubt{held: held{Step: line.step}, Epoch: r.Epoch, Unlikely: r.hasCurve()}
		r.Doubt.keep(line)
	case !line.hasLoss():
		if line.step != d.Step {
			return
		}
	case line.step != d.Step, d.isLikelyStep() && r.Epoch != d.Epoch:
		r.releaseDoubt(emit)
		return
	case line.lossConfidence > d.LossConfidence:
		d.keep(line)
	case !slices.ContainsFunc(d.Values, func(v value) bool { return v.isLoss() && v.Number == line.loss().Number }):
		d.Unlikely = true
	}
	line.stepConfidence = 0
}

func (r *Reader) mayStartWithSetting(line *report) bool {
	if r.Basis == basisStated || r.Led > 0 || r.Remark != nil || !line.hasLoss() || len(line.values) > mostHeld {
		return false
	}
	isRemark := r.hasCurve() && line.isSentence()
	return !isRemark && line.loss().Number.IsFinite()
}

func (d *doubt) keep(line *report) {
	d.Values = slices.Clone(line.values)
	d.LossConfidence = line.lossConfidence
}

// releaseDoubt starts the curve again, with the doubted number as its first step.
func (r *Reader) releaseDoubt(emit Emit) {
	d := r.Doubt
	r.rebase(basisStated)
	r.Lesser = nil
	r.emitValues(d.Values, r.advance(d.Step), spec.SourcePrinted, emit)
	r.NewEpoch = r.Epoch != d.Epoch
}

// lesserLoss is a curve's first point, if its name is such as "critic loss". It waits to see whether a better name follows.
type lesserLoss struct {
	held
	// Printed is the step that its line states. Before is the count as it was before that line.
	Printed int64     `json:"printed,omitempty"`
	Before  stepCount `json:"before,omitzero"`
}

// emitFirst gives the values of a curve's first line. A lesser loss is given only under its own name for now.
func (r *Reader) emitFirst(line *report, before stepCount, step int64, source spec.Source, emit Emit) {
	if line.lossConfidence != maybeLoss || isNonfinite(line.loss()) {
		r.emitValues(line.values, step, source, emit)
		return
	}
	r.Lesser = &lesserLoss{held: held{Step: step, Values: []value{line.loss()}, Source: source}, Printed: line.step, Before: before}
	r.emitBeside(line.values, step, source, emit)
}

// settleLesser takes the next line with a loss, and reports whether that is another lesser one of the first step.
func (r *Reader) settleLesser(line *report, b basis, emit Emit) (sameStep bool) {
	first := r.Lesser
	switch {
	case first == nil:
		return false
	case b == r.Basis && line.lossConfidence > maybeLoss:
		r.Lesser = nil
		first.Before.NewEpoch = first.Before.NewEpoch || r.NewEpoch
		r.stepCount = first.Before
		return false
	case b == r.Basis && !r.NewEpoch && line.step == first.Printed && line.loss().Name != first.Values[0].Name:
		r.emitBeside(line.values, first.Step, first.Source, emit)
		return true
	}
	r.releaseLesser(emit)
	return false
}

func (r *Reader) releaseLesser(emit Emit) {
	first := r.Lesser
	if first == nil {
		return
	}
	r.Lesser = nil
	first.Values[0].Name = spec.SeriesLoss // it was given under its own name
	r.emitValues(first.Values, first.Step, first.Source, emit)
}
