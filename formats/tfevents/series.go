package tfevents

import (
	"errors"

	"ringside/spec"
	"ringside/wire"
)

// maxRecordValues keeps a record far below the length of a line of [wire.StreamLogged].
const maxRecordValues = 200

// series is the values of one name in one file.
//
// A script that gives no step writes every value at step 0. So values are counted until one has another step.
type series struct {
	name string
	// label keeps the values apart from those of a file that was written beside this one, so that they don't look like a later epoch.
	label string

	// stepped says that a value has had a step other than 0. Before that there were count values, from first on.
	stepped bool
	count   int64
	first   spec.Float

	current bool // whether it is in its file's list of current series
}

func (s *series) add(step int64, value spec.Float, out *records) {
	if file := out.file.original; !s.current && len(file.current) < maxNames {
		s.current = true
		file.current = append(file.current, s)
	}
	if step == 0 && !s.stepped {
		if s.count == 0 {
			s.first = value
		}
		out.add(heading{step: s.count, label: s.label, counted: true}, s.name, value)
		s.count++
		return
	}
	if !s.stepped && s.count > 0 { // The curve with steps replaces the counted one, so it needs step 0 again.
		out.add(heading{label: s.label}, s.name, s.first)
	}
	s.stepped = true
	out.add(heading{step: step, label: s.label}, s.name, value)
}

// heading is what the values of one [wire.Logged] have in common.
type heading struct {
	step          int64
	label         string
	counted, lost bool
}

// records gathers a file's values into as few records as their order allows.
type records struct {
	file    *File
	yield   func(wire.Logged, error) bool
	stopped bool // by the caller

	heading heading
	values  map[string]spec.Float
	// wallTime is that of the event being read, and at that of the first among values.
	wallTime, at float64
}

func (r *records) add(h heading, name string, value spec.Float) {
	if _, has := r.values[name]; has || h != r.heading || len(r.values) >= maxRecordValues {
		r.flush()
	}
	if r.values == nil {
		r.heading = h
		r.at = r.wallTime
		r.values = map[string]spec.Float{}
	}
	r.values[name] = value
}

func (r *records) flush() {
	if r.values == nil {
		return
	}
	h := r.heading
	r.give(wire.Logged{Source: spec.SourceTensorBoard, WorldRank: r.file.original.worldRank,
		Step: new(h.step), Label: h.label, Counted: h.counted, Lost: h.lost, At: r.at, Values: r.values}, nil)
	r.values = nil
}

// fail gives an error. If it is damage, it first names the series whose last values may be in it.
func (r *records) fail(err error) {
	// A copy's damage loses nothing while its original is read.
	if _, is := errors.AsType[*Damage](err); is && r.file.original == r.file {
		for _, s := range r.file.current {
			s.current = false
			r.add(heading{label: s.label, counted: !s.stepped, lost: true}, s.name, 0)
		}
		r.file.current = nil
	}
	r.flush()
	r.give(wire.Logged{}, err)
}

func (r *records) give(record wire.Logged, err error) {
	if !r.stopped {
		r.stopped = !r.yield(record, err)
	}
}
