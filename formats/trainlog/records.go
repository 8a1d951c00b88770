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
	"ringside/wire"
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

// Record is the values of one line of a RINGSIDE_METRICS file, or of one [wire.Logged].
type Record struct {
	object map[string]any // the line's own keys, such as its step
	values fields
	logged bool
}

// ParseRecord reads a line of a RINGSIDE_METRICS file. If the line gives nothing, problem says what is wrong with it.
func ParseRecord(text []byte) (record Record, problem string) {
	record.object, problem = objectWithStep(text)
	record.values = numbersOf(record.object)
	return record, problem
}

// ParseLogged is [ParseRecord] for a line of [wire.Logged].
func ParseLogged(text []byte) (record Record, from wire.Origin, problem string) {
	line, problem := objectWithStep(text)
	if problem != "" {
		return Record{}, from, problem
	}
	source, _ := line["source"].(string)
	values, hasValues := line["values"].(map[string]any)
	if !spec.Source(source).IsLibrary() || !hasValues {
		return Record{}, from, "lacks its source or its values"
	}
	record = Record{object: line, values: numbersOf(values), logged: true}
	return record, record.origin(spec.Source(source)), ""
}

// RecordOf is [ParseLogged] for a record that is not yet text.
func RecordOf(logged wire.Logged) (Record, wire.Origin) {
	values := make(map[string]any, len(logged.Values))
	for name, value := range logged.Values {
		values[name] = float64(value)
	}
	record := Record{object: map[string]any{"label": logged.Label, "counted": logged.Counted, "lost": logged.Lost}, values: numbersOf(values), logged: true}
	if logged.Step != nil {
		record.object[keyStep] = float64(*logged.Step)
	}
	if logged.WorldRank != nil {
		record.object["world_rank"] = float64(*logged.WorldRank)
	}
	return record, record.origin(logged.Source)
}

func (r Record) origin(source spec.Source) wire.Origin {
	counted, _ := r.object["counted"].(bool)
	if worldRank, stated := r.Whole("world_rank"); stated && worldRank <= math.MaxInt32 {
		return wire.Origin{Source: source, WorldRank: int(worldRank), Counted: counted}
	}
	const longestLabel = 200
	label, _ := r.object["label"].(string)
	label = strings.ToValidUTF8(label[:min(len(label), longestLabel)], "")
	return wire.Origin{Source: source, WorldRank: wire.UnknownRank, Label: label, Counted: counted}
}

// Lost is that of [wire.Logged].
func (r Record) Lost() bool { return r.logged && r.object["lost"] == true }

func objectWithStep(text []byte) (line map[string]any, problem string) {
	line = object(text)
	if line == nil {
		return nil, "is not a JSON object"
	}
	_, given := line[keyStep]
	if _, valid := stepIn(line, keyStep); given && !valid {
		return nil, "has a step that is not a whole number from 0 to " + strconv.Itoa(1<<52)
	}
	return line, ""
}

// Whole gives the value of the first of the keys that holds a whole number, from 0 up.
func (r Record) Whole(keys ...string) (int64, bool) {
	value, found := stepIn(r.object, keys...)
	return int64(value), found
}

// Values yields the record's numbers in the order of their names, without its step.
func (r Record) Values(yield func(name string, value float64) bool) {
	for _, field := range r.values.found {
		if !yield(field.key, field.value) {
			return
		}
	}
}
