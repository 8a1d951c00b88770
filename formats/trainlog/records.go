package trainlog

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// bareNonfinite finds strings, to pass over them, and what Python's json writes outside them.
var bareNonfinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\b(?:NaN|Infinity)\b`)

// object reads a JSON object that may hold a bare NaN or Infinity. It is nil if the text is none.
func object(text []byte) (record map[string]any) {
	if json.Unmarshal(text, &record) == nil {
		return record
	}
	quoted := bareNonfinite.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte(`"` + string(match) + `"`)
	})
	if json.Unmarshal(quoted, &record) != nil {
		return nil
	}
	return record
}

// numeric reads a JSON number, or a string that is one or is not finite.
func numeric(value any) (float64, bool) {
	switch value := value.(type) {
	case float64:
		return value, true
	case string:
		if value = strings.TrimSpace(value); value != "" {
			n, size := number([]byte(value))
			return n, size == len(value)
		}
	}
	return 0, false
}

// stepIn is the first of the keys that holds a step.
func stepIn(record map[string]any, keys ...string) (float64, bool) {
	for _, key := range keys {
		if step, found := numeric(record[key]); found && isStep(step) {
			return step, true
		}
	}
	return 0, false
}

func isStep(n float64) bool { return n >= 0 && n < 1<<52 && n == math.Trunc(n) }

// numbersOf lists a record's numbers by name, but for its step.
func numbersOf(record map[string]any) (f fields) {
	for _, name := range slices.Sorted(maps.Keys(record)) {
		if value, is := numeric(record[name]); is && name != keyStep && spec.ValidSeriesName(name) {
			f.found = append(f.found, field{key: name, value: value})
		}
	}
	return f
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

// match reads a line by the user's own pattern, whose groups are named for the step and the series.
func match(pattern *regexp.Regexp, text []byte) (f fields) {
	for i, group := range pattern.FindSubmatch(text) {
		if name := pattern.SubexpNames()[i]; name != "" {
			if value, is := numeric(strings.ReplaceAll(string(group), ",", "")); is {
				f.put(meaning{name, 1}, value)
			}
		}
	}
	return f
}

// Records reads the lines of a RINGSIDE_METRICS file. The zero value is ready, and it survives JSON.
type Records struct {
	Step int64 `json:"step,omitempty"` // of the last line
}

// Line emits a record's numbers. A line with no step follows the one before.
// It returns what is wrong with a line that gives nothing.
func (r *Records) Line(text []byte, emit Emit) (problem string) {
	record := object(text)
	if record == nil {
		return "is not a JSON object"
	}
	step, found := stepIn(record, keyStep)
	switch _, given := record[keyStep]; {
	case found:
		r.Step = int64(step)
	case given:
		return "has a step that is not a whole number from 0 to " + strconv.Itoa(1<<52)
	default:
		r.Step++
	}
	for _, field := range numbersOf(record).found {
		emit(field.key, spec.Point{Step: r.Step, Value: spec.Float(field.value)})
	}
	return ""
}
