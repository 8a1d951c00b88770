package trainlog

import (
	"encoding/json"
	"regexp"
	"slices"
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
