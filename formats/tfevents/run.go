package tfevents

import (
	"io"
	"iter"
	"math"
	"path"
	"strconv"

	"ringside/spec"
	"ringside/wire"
)

// MaxFiles bounds the event files of one run on one node, or of one import.
const MaxFiles = 2000

// Run turns the event files of one run into logged values. The zero value is ready.
type Run struct {
	names     names
	originals map[fingerprint]*File
	files     int
	series    map[fileSeries]*series
}

// File is one of a run's event files, and how far it has been read.
type File struct {
	number       int
	folder, name string
	worldRank    *int

	reader  Reader
	begun   bool    // it has given an event
	created float64 // that event's wall time
	latest  float64 // that of the last value
	// original is the file itself, unless it is a copy of another. It is nil until the first scalar.
	original *File
	// given is the offset up to which the values of this file, or of any copy of it, have been given.
	given int64
	// current has the series that have had a value since the file's last damage.
	current []*series
}

// fingerprint is the same for a file and its copies.
type fingerprint struct {
	name              string
	created, wallTime uint64
	step              int64
	tag               string
	value             uint64
}

type fileSeries struct {
	file *File
	name string
}

// Add notes a file by its relative path, and its writer's world rank if that is known.
// The names of series depend on the run's folders, so add all files that are known before reading any.
func (r *Run) Add(relative string, worldRank *int) *File {
	if r.originals == nil {
		r.originals = map[fingerprint]*File{}
		r.series = map[fileSeries]*series{}
	}
	r.files++
	file := &File{number: r.files, folder: path.Dir(relative), name: path.Base(relative), worldRank: worldRank}
	r.names.add(file.folder)
	return file
}

// Skip leaves out the values in the file's first bytes. Call it before reading.
func (f *File) Skip(bytes int64) { f.given = bytes }

// Offset is the end of the last record that was read.
func (f *File) Offset() int64 { return f.reader.Offset() }

// Read yields the values that a file of size bytes has gained, and the errors of [Reader.Events].
// A file that was moved or copied gives each value once. If the caller stops early, values may be lost.
func (r *Run) Read(file *File, content io.ReaderAt, size int64) iter.Seq2[wire.Logged, error] {
	return func(yield func(wire.Logged, error) bool) {
		out := &records{file: file, yield: yield}
		defer out.flush()
		for event, err := range file.reader.Events(content, size) {
			switch {
			case err != nil:
				out.fail(err)
			case r.isNew(file, event):
				if spec.Float(event.WallTime).IsFinite() {
					out.wallTime = event.WallTime
				}
				for _, scalar := range event.Scalars {
					r.seriesOf(file.original, scalar.Tag, event.Step).add(event.Step, spec.Float(scalar.Value), out)
				}
			}
			if out.stopped {
				return
			}
		}
	}
}

// isNew takes note of the event that was just read, and reports whether it has values that have not been given.
func (r *Run) isNew(file *File, event Event) bool {
	if !file.begun {
		file.begun = true
		file.created = event.WallTime
	}
	if len(event.Scalars) == 0 {
		return false
	}
	if file.original == nil {
		file.original = r.originalOf(file, event)
	}
	if file.Offset() <= file.original.given {
		return false
	}
	file.original.given = file.Offset()
	file.original.latest = event.WallTime
	return true
}

func (r *Run) originalOf(file *File, first Event) *File {
	key := fingerprint{
		name:     file.name,
		created:  math.Float64bits(file.created),
		wallTime: math.Float64bits(first.WallTime),
		step:     first.Step,
		tag:      first.Scalars[0].Tag,
		value:    math.Float64bits(first.Scalars[0].Value),
	}
	if r.originals[key] == nil {
		r.originals[key] = file
	}
	return r.originals[key]
}

// seriesOf finds or starts the series of a file's tag, whose next value is at step.
func (r *Run) seriesOf(file *File, tag string, step int64) *series {
	key := fileSeries{file, r.names.of(file, tag, step)}
	if known := r.series[key]; known != nil {
		return known
	}
	s := &series{name: key.name}
	if len(r.series) >= maxNames {
		s.stepped = true // It is not remembered, so its values cannot be counted.
		return s
	}
	if r.names.runsBeside(file, s.name, step) {
		s.label = "file " + strconv.Itoa(file.number)
	}
	r.series[key] = s
	return s
}

// FirstEvent reads the event with which a writer began a file. It reports false if there is none yet.
func FirstEvent(content io.ReaderAt, size int64) (Event, bool) {
	var reader Reader
	for event, err := range reader.Events(content, size) {
		if err == nil {
			return event, true
		}
	}
	return Event{}, false
}
