package trainlog

import (
	"regexp"
	"strings"

	"ringside/spec"
)

// LineWithExtra takes the next line, and reads it both for the common spellings and by the user's pattern.
func (r *Reader) LineWithExtra(text []byte, pattern *regexp.Regexp, emit Emit) {
	r.Line(text, nil, emit)
	f := match(pattern, text)
	if _, stated := f.get(keyStep); !stated && len(f.found) > 0 {
		f.put(meaning{keyStep, 1}, float64(max(r.now(), r.Extra.Last+1)))
	}
	emitFields(f, &r.Extra, spec.SourcePattern, emit)
}

// emitFields gives the values that a pattern or a record has, at their step or else the next.
func emitFields(f fields, steps *stepCount, source spec.Source, emit Emit) {
	step := int64(-1)
	for _, field := range f.found {
		if field.key == keyStep || field.key == keyEpoch {
			continue
		}
		if step < 0 {
			printed, stated := f.get(keyStep)
			if !stated || !isStep(printed) {
				printed = float64(steps.Last + 1)
			}
			step = steps.advance(int64(printed))
		}
		emit(field.key, source, spec.Point{Step: step, Value: spec.Float(field.value)})
	}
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
