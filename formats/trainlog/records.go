package trainlog

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// bareNonfinite matches the NaN and Infinity that Python's json writes. It also matches strings, so that those inside one are skipped.
var bareNonfinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\b(?:NaN|Infinity)\b`)

// object reads a JSON object that may hold a bare NaN or Infinity. It gives nil if the text is not an object.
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

// numeric reads a JSON number, or a string that holds a number, NaN or an infinity.
func numeric(value any) (float64, bool) {
	switch value := value.(type) {
	case float64:
		return value, true
	case string:
		if text := strings.TrimSpace(value); text != "" {
			if numberLength([]byte(text)) == len(text) {
				return parseNumber([]byte(text)), true
			}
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

// numbersOf lists a record's numbers in the order of their names, without its step.
func numbersOf(record map[string]any) (f fields) {
	f.found = make([]field, 0, len(record))
	for name, raw := range record {
		if value, is := numeric(raw); is && name != keyStep && spec.ValidSeriesName(name) {
			f.found = append(f.found, field{key: name, value: value})
		}
	}
	slices.SortFunc(f.found, func(a, b field) int { return strings.Compare(a.key, b.key) })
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

// Record is one line of a RINGSIDE_METRICS file.
type Record struct {
	object map[string]any
}

// ParseRecord reads a line of a RINGSIDE_METRICS file. If the line gives nothing, problem says what is wrong with it.
func ParseRecord(text []byte) (record Record, problem string) {
	record.object = object(text)
	if record.object == nil {
		return Record{}, "is not a JSON object"
	}
	_, given := record.object[keyStep]
	if _, valid := record.Whole(keyStep); given && !valid {
		return Record{}, "has a step that is not a whole number from 0 to " + strconv.Itoa(1<<52)
	}
	return record, ""
}

// Whole gives the value of the first of the keys that holds a whole number, from 0 up.
func (r Record) Whole(keys ...string) (int64, bool) {
	value, found := stepIn(r.object, keys...)
	return int64(value), found
}

// Values yields the record's numbers in the order of their names, without its step.
func (r Record) Values(yield func(name string, value float64) bool) {
	for _, field := range numbersOf(r.object).found {
		if !yield(field.key, field.value) {
			return
		}
	}
}

// Records counts the steps of one process's records. The zero value is ready, and it survives JSON.
type Records struct {
	Step int64 `json:"step,omitempty"` // of the last record
}

// Advance gives the next record's step. One that states none follows the one before.
func (r *Records) Advance(record Record) int64 {
	if step, stated := record.Whole(keyStep); stated {
		r.Step = step
	} else {
		r.Step++
	}
	return r.Step
}
