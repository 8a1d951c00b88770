package runlog

import (
	"bytes"
	"fmt"

	"ringside/formats/textfile"
	"ringside/formats/trainlog"
	"ringside/spec"
	"ringside/wire"
)

// WriteRecords takes the next bytes of a process's RINGSIDE_METRICS file.
func (r *Reading) WriteRecords(chunk []byte, w *Watch, emit Emit) {
	r.splitRecords(chunk, func(line textfile.Line) {
		record, problem := trainlog.ParseRecord(line.Text)
		if problem != "" {
			r.skipRecord(line, w, "RINGSIDE_METRICS", problem, `Write one object on each line, as in {"step": 3, "loss": 0.25}.`)
			return
		}
		from := wire.Origin{Source: spec.SourceRecorded, WorldRank: w.rankOfRecord(record)}
		r.record(record, from, line.Text, w, emit)
	})
}

// WriteLogged takes the next bytes of a process's lines of [wire.Logged].
func (r *Reading) WriteLogged(chunk []byte, w *Watch, emit Emit) {
	r.splitRecords(chunk, func(line textfile.Line) {
		record, from, problem := trainlog.ParseLogged(line.Text)
		if problem != "" {
			r.skipRecord(line, w, "the logged values", problem, "Log fewer names in one call, and do not write to "+wire.ProbeLoggedVariable+".")
			return
		}
		r.record(record, from, line.Text, w, emit)
	})
}

// splitRecords calls each for every line that chunk ends, unless it is empty. A record may be far longer than a line of a log.
func (r *Reading) splitRecords(chunk []byte, each func(textfile.Line)) {
	for part := range bytes.Lines(chunk) {
		text, ended := bytes.CutSuffix(part, []byte{'\n'})
		if !ended || len(r.Lines.Partial) > 0 {
			room := max(wire.MaxRecordBytes+1-len(r.Lines.Partial), 0)
			text = append(r.Lines.Partial, text[:min(len(text), room)]...)
		}
		if !ended {
			r.Lines.Partial = text
			return
		}
		r.Lines.Partial = nil
		r.Lines.Newlines++
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
		for text := range bytes.SplitSeq(text, []byte{'\r'}) {
			if len(bytes.TrimSpace(text)) > 0 {
				each(textfile.Line{Text: text, Number: r.Lines.Newlines, Cut: len(text) > wire.MaxRecordBytes})
			}
		}
	}
}

// record reports a record's values. text is the evidence for a NaN among them.
func (r *Reading) record(record trainlog.Record, from wire.Origin, text []byte, w *Watch, emit Emit) {
	if record.Lost() {
		r.loseLogged(record, from)
		return
	}
	step := r.recordsOf(from).Advance(record, w.mayBeSeveral(from))
	stated, hasStep := record.Whole("step")
	counted := !hasStep || stated != step
	if record.HasEpoch() { // It tells a new epoch from the next rank.
		stated = step
	}
	for name, value := range record.Values {
		// The line has no number, since it is not one of the log.
		seen := sighting{name: name, from: from, point: spec.Point{Step: step, Value: spec.Float(value)}, stated: stated,
			line: textfile.Line{Text: text}, counted: counted, at: record.At()}
		r.report(seen, w, emit)
		if origin, isLoss := AsLoss(name, from); isLoss {
			seen.name = spec.SeriesLoss
			seen.from = origin
			r.report(seen, w, emit)
		}
	}
}

// loseLogged tells checks that an origin may have had later values of a record's names.
func (r *Reading) loseLogged(record trainlog.Record, from wire.Origin) {
	for name := range record.Values {
		r.Last[name].markStale(from)
		if origin, isLoss := AsLoss(name, from); isLoss {
			r.Last[spec.SeriesLoss].markStale(origin)
		}
	}
}

// recordsOf gives what counts the steps of an origin's records.
func (r *Reading) recordsOf(from wire.Origin) *trainlog.Records {
	if from.Source != spec.SourceRecorded {
		key := fmt.Sprintf("%s,%d,%s,%t", from.Source, from.WorldRank, from.Label, from.Counted)
		if r.Logged[key] == nil && len(r.Logged) >= maxSources {
			key = string(from.Source)
		}
		return findOrAdd(&r.Logged, key, trainlog.Records{})
	}
	if from.WorldRank == UnknownRank || r.RankRecords[from.WorldRank] == nil && len(r.RankRecords) >= maxSources {
		return &r.Records
	}
	return findOrAdd(&r.RankRecords, from.WorldRank, trainlog.Records{Step: r.Records.Step})
}

func findOrAdd[Key comparable](all *map[Key]*trainlog.Records, key Key, fresh trainlog.Records) *trainlog.Records {
	if *all == nil {
		*all = map[Key]*trainlog.Records{}
	}
	if (*all)[key] == nil {
		(*all)[key] = new(fresh)
	}
	return (*all)[key]
}

// skipRecord warns of a stream's first bad line. If the line may have had a value for a check, that counts as lost.
func (r *Reading) skipRecord(line textfile.Line, w *Watch, stream, problem, advice string) {
	// A worker of the first release cuts a record at the length of a log's line.
	cut := line.Cut || len(line.Text) == textfile.MaxLineBytes+1
	for _, name := range w.checked {
		if cut || bytes.Contains(line.Text, []byte(name)) {
			r.Last.of(name).lose()
		}
	}
	if r.Unreadable != nil {
		return
	}
	if cut {
		problem = fmt.Sprintf("is longer than %d bytes", len(line.Text)-1)
	}
	r.Unreadable = &Failure{Cause: spec.Cause{
		Code:     spec.CauseBadInput,
		Evidence: fmt.Sprintf("line %d of %s %s: %s", line.Number, stream, problem, textfile.Excerpt(line.Text)),
		Advice:   "Such lines are skipped. " + advice,
	}}
}
