package trainlog

import (
	"ringside/spec"
)

// readMLPerf takes the fields of one of MLPerf's lines. Their keys count in different units, and never start again.
func (r *Reader) readMLPerf(f fields, emit Emit) {
	step, stated := f.get(keyStep)
	if !stated {
		emitFields(f, &r.stepCount, spec.SourcePrinted, emit)
		return
	}
	for _, field := range f.found {
		if field.key == keyStep || traitsOfName([]byte(field.key))&isTime != 0 {
			continue
		}
		point := spec.Point{Step: int64(step), Value: spec.Float(field.value)}
		if field.key == spec.SeriesEvalAccuracy || field.key == spec.SeriesEvalLoss {
			point = r.placeEvaluation(field.key, point)
		}
		emit(field.key, spec.SourcePrinted, point)
	}
}

// placeEvaluation counts on where several evaluations state one epoch. Another rank's copy of a result keeps its step.
func (r *Reader) placeEvaluation(name string, point spec.Point) spec.Point {
	if last, known := r.Evaluated[name]; known && point.Step <= last.Step {
		point.Step = last.Step
		if point.Value != last.Value {
			point.Step = min(last.Step+1, lastStep)
		}
	}
	if r.Evaluated == nil {
		r.Evaluated = map[string]spec.Point{}
	}
	r.Evaluated[name] = point
	return point
}
