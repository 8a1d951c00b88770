package runlog

import (
	"maps"
	"slices"
	"strconv"

	"ringside/formats/textfile"
	"ringside/formats/trainlog"
	"ringside/spec"
	"ringside/wire"
)

// maxSources bounds the processes of one stream whose steps are counted apart.
const maxSources = 1 << 15

// heldLine is a line whose NaN waits for its step. It is the evidence then, and not the line that gives the step.
type heldLine struct {
	Text   string `json:"text"`
	Number int    `json:"number"`
}

// readSeries takes the values of a printed line.
func (r *Reading) readSeries(line textfile.Line, w *Watch, emit Emit) {
	if w.pattern == nil && w.extra == nil && !trainlog.WorthReading(line.Text) {
		return
	}
	source, worldRank := w.sourceOf(line.Text)
	reader := r.readerOf(source)
	report := func(name string, kind spec.Source, p spec.Point) {
		r.reportPrinted(reader, name, originOf(kind, source, worldRank), p, line, w, emit)
	}
	switch {
	case w.pattern != nil:
		reader.Line(line.Text, w.pattern, report)
	case w.extra != nil:
		reader.LineWithExtra(line.Text, w.extra, report)
	default:
		reader.Read(line.Text, report)
	}
	reader.Lead(&r.Train)
	if r.Held == nil && reader.HoldsNonfinite() {
		r.Held = &heldLine{Text: textfile.Excerpt(line.Text), Number: line.Number}
	}
}

func originOf(kind spec.Source, source string, worldRank int) wire.Origin {
	from := wire.Origin{Source: kind, WorldRank: worldRank}
	if worldRank == UnknownRank {
		from.Label = source
	}
	return from
}

func (r *Reading) reportPrinted(reader *trainlog.Reader, name string, from wire.Origin, p spec.Point, line textfile.Line, w *Watch, emit Emit) {
	if r.Held != nil && !p.Value.IsFinite() {
		line = textfile.Line{Text: []byte(r.Held.Text), Number: r.Held.Number}
		r.Held = nil
	}
	counted := reader.Offset > 0 || from.Source == spec.SourcePattern && !w.patternStatesSteps()
	r.report(sighting{name: name, from: from, point: p, stated: p.Step - reader.Offset, line: line, counted: counted}, w, emit)
}

// readerOf gives the reader that counts a source's steps.
func (r *Reading) readerOf(source string) *trainlog.Reader {
	reader := r.Sources[source]
	if reader == nil {
		if source == "" || len(r.Sources) >= maxSources {
			return &r.Train
		}
		if r.Sources == nil {
			r.Sources = map[string]*trainlog.Reader{}
		}
		reader = r.Train.Fork()
		r.Sources[source] = reader
	}
	reader.Follow(&r.Train)
	return reader
}

// Unfinished reports whether [Reading.Flush] has anything to read or to give.
func (r *Reading) Unfinished() bool {
	if len(r.Lines.Partial) > 0 || r.Train.Holds() {
		return true
	}
	for _, reader := range r.Sources {
		if reader.Holds() {
			return true
		}
	}
	return false
}

// releaseHeld gives the points that waited for a line that has not come.
func (r *Reading) releaseHeld(w *Watch, emit Emit) {
	release := func(source string, reader *trainlog.Reader) {
		worldRank, err := strconv.Atoi(source) // a label ends with a space
		if err != nil {
			worldRank = UnknownRank
		}
		reader.Flush(func(name string, kind spec.Source, p spec.Point) {
			r.reportPrinted(reader, name, originOf(kind, source, worldRank), p, textfile.Line{}, w, emit)
		})
		// A rank that printed a checked name at only one step has no curve of it, but the check must see that rank.
		reader.Unrepeated(func(name string, kind spec.Source, p spec.Point) {
			if slices.Contains(w.checked, name) {
				r.Last.of(name).noteUnlessKnown(originOf(kind, source, worldRank), p)
			}
		})
	}
	release("", &r.Train)
	for _, source := range slices.Sorted(maps.Keys(r.Sources)) {
		release(source, r.Sources[source])
	}
}
