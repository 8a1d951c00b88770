package trainlog

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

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

// Lost reports whether the record only names series whose last values may be missing, as [wire.Logged.Lost] does.
func (r Record) Lost() bool { return r.logged && r.object["lost"] == true }

// At is when a library logged the record, or 0 if that is not known.
func (r Record) At() wire.Moment {
	if !r.logged {
		return 0
	}
	at, _ := r.object["at"].(float64)
	return at
}

func objectWithStep(text []byte) (line map[string]any, problem string) {
	line = object(text)
	if line == nil {
		return nil, "is not a JSON object"
	}
	_, given := line[keyStep]
	if _, valid := stepIn(line, keyStep); given && !valid {
		return nil, "has a step that is not a whole number from 0 to " + strconv.Itoa(lastStep)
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

// has relies on the values being in the order of their names.
func (r Record) has(name string) bool {
	_, found := slices.BinarySearchFunc(r.values.found, name, func(f field, name string) int { return strings.Compare(f.key, name) })
	return found
}

// HasEpoch reports whether the record states its epoch.
func (r Record) HasEpoch() bool {
	_, stated := r.values.get(keyEpoch)
	return stated
}

// epoch is 0 for a record that states none.
func (r Record) epoch() int64 {
	epoch, _ := r.values.get(keyEpoch)
	if !isStep(math.Floor(epoch)) {
		return 0
	}
	return int64(epoch)
}
