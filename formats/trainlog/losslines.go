package trainlog

import "ringside/spec"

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
	case r.settleLesser(line, b, emit):
		return
	case r.isEpochsMean(line), r.LossName.beats(line, b == r.Basis):
		if b == basisStated {
			r.emitBeside(line.values, r.peek(line.step), spec.SourcePrinted, emit)
		} else {
			r.emitBeside(line.values, r.now(), spec.SourceInferred, emit)
		}
		return
	case b == basisStated && r.mayBeRemark(line, emit):
		return
	}
	isFirst := b != r.Basis && (b == basisStated || !r.trains())
	r.rebase(b)
	if hasTorchtitanPlaceholder(line.values) {
		line.dropLoss()
	}
	before := r.stepCount
	step, source := r.takeStep(line, label, b)
	if isFirst {
		r.emitFirst(line, before, step, source, emit)
	} else {
		r.emitValues(line.values, step, source, emit)
	}
}

// takeStep moves the count on to a line with the training loss.
func (r *Reader) takeStep(line *report, label int64, b basis) (int64, spec.Source) {
	if b != basisStated {
		return r.guess(label, b), spec.SourceInferred
	}
	r.Total = line.total
	r.WithinEpoch = line.hasFraction && line.hasTrailingGlobalStep()
	return r.advance(line.step), spec.SourcePrinted
}

// isEpochsMean matches fairseq's "epoch 001 | loss 9 | num_updates 25" among lines such as "epoch 001: 20 / 25 loss=3, num_updates=20".
func (r *Reader) isEpochsMean(line *report) bool {
	return r.WithinEpoch && !line.hasFraction && line.hasTrailingGlobalStep()
}
