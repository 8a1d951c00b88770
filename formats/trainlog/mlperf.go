package trainlog

import (
	"bytes"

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

const mllogMark = ":::MLLOG"

// mllogSeries has the keys of MLPerf's log that are results, and not settings.
var mllogSeries = map[string]string{
	"eval_accuracy": "eval_accuracy", "eval_loss": "eval_loss", "throughput": "throughput", "train_loss": spec.SeriesLoss, "loss": spec.SeriesLoss,
}

// mllog reads one line of MLPerf's log.
func mllog(text []byte) (f fields) {
	record := object(bytes.TrimSpace(text))
	metadata, _ := record["metadata"].(map[string]any)
	key, _ := record["key"].(string)
	if stats, is := record["value"].(map[string]any); is && key == "tracked_stats" {
		f = numbersOf(stats)
	} else if value, is := numeric(record["value"]); is && mllogSeries[key] != "" {
		f.found = []field{{key: mllogSeries[key], value: value}}
	}
	if step, found := stepIn(metadata, "step", "step_num", "global_step", "iteration", "samples_count", "epoch_num"); found {
		f.put(meaning{keyStep, 1}, step)
	}
	return f
}
