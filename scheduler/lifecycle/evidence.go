package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"ringside/formats/runlog"
	"ringside/internal/cputime"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// gather reads what an attempt's ranks left. It fails with errStale unless the attempt is ready for its verdict.
func (m *Manager) gather(ctx context.Context, attemptID string) (*judgement, error) {
	j := &judgement{manager: m}
	var offsets []wire.StreamProgress
	err := m.Store.View(ctx, func(r store.Reader) (err error) {
		j.attempt, err = r.Attempt(attemptID)
		if err != nil {
			return err
		}
		if !j.attempt.AwaitsVerdict() {
			return errStale
		}
		j.run, err = r.Run(j.attempt.RunID)
		if err != nil {
			return err
		}
		j.ranks, err = r.Ranks(attemptID)
		if err != nil {
			return err
		}
		j.allocations, err = r.Allocations(attemptID)
		if err != nil {
			return err
		}
		if j.run.Spec.Probed() {
			j.summaries, err = r.Summaries(attemptID, m.Clock.Now())
			if err != nil {
				return err
			}
		}
		offsets, err = r.StreamOffsets(attemptID)
		return err
	})
	if err != nil {
		return nil, err
	}
	j.basis = basisOf(j.attempt)
	j.readings, err = decodeReadings(offsets, len(j.ranks))
	if err != nil {
		return nil, err
	}
	if len(j.run.Spec.CheckedSeries()) > 0 {
		j.records = slices.DeleteFunc(offsets, func(o wire.StreamProgress) bool { return o.Stream == wire.StreamLog || len(o.Reading) == 0 })
	}
	return j, nil
}

// lastValues gives what each stream last had of the series that checks name.
func (j *judgement) lastValues() ([]verdict.Stream, error) {
	var streams []verdict.Stream
	for process, reading := range j.readings {
		if reading != nil && len(reading.Last) > 0 {
			streams = append(streams, j.streamOf(process, wire.StreamLog, reading.Last))
		}
	}
	for _, offset := range j.records {
		var reading runlog.Reading
		if err := json.Unmarshal(offset.Reading, &reading); err != nil {
			return nil, fmt.Errorf("load what was read of process %d's records: %w", offset.Process, err)
		}
		process := offset.Process
		if process >= len(j.ranks) { // The leader started it over ssh.
			process = 0
		}
		streams = append(streams, j.streamOf(process, offset.Stream, reading.Last))
	}
	return streams, nil
}

func (j *judgement) streamOf(process int, name wire.Stream, last runlog.LastValues) verdict.Stream {
	s := &j.run.Spec
	stream := verdict.Stream{Process: process, Log: name == wire.StreamLog, Ranks: 1, Last: last}
	switch s.Launch {
	case spec.LaunchLeader:
		stream.Ranks = s.Ranks()
	case spec.LaunchPerNode:
		stream.Ranks = s.RanksBefore(process+1) - s.RanksBefore(process)
	}
	for _, series := range last {
		for _, entry := range series.ByOrigin {
			entry.Origin = runlog.InProcess(entry.Origin, process, s)
		}
	}
	return stream
}

// decodeReadings returns what ingest has read of each rank's log, or nil for a rank that printed nothing.
func decodeReadings(offsets []wire.StreamProgress, ranks int) ([]*runlog.Reading, error) {
	readings := make([]*runlog.Reading, ranks)
	for _, offset := range offsets {
		if offset.Stream != wire.StreamLog || offset.Process >= ranks || len(offset.Reading) == 0 {
			continue
		}
		reading := &runlog.Reading{}
		if err := json.Unmarshal(offset.Reading, reading); err != nil {
			return nil, fmt.Errorf("load what was read of rank %d's log: %w", offset.Process, err)
		}
		readings[offset.Process] = reading
	}
	return readings, nil
}

// nothingLeftToRead reports whether [judgement.storeLastOutput] would find no line and no table.
func nothingLeftToRead(offsets []wire.StreamProgress, ranks int) bool {
	readings, err := decodeReadings(offsets, ranks)
	if err != nil {
		return false // the judgement meets the same error, and reports it
	}
	return !slices.ContainsFunc(readings, func(r *runlog.Reading) bool { return r != nil && (r.Unfinished() || r.Table) })
}

// storeLastOutput stores what can be read only at the end: last lines that have no
// newline, and the tables of nccl-tests. Checks then find these among the run's results.
// A second call stores nothing twice.
func (j *judgement) storeLastOutput(ctx context.Context) error {
	curves, warnings := j.readLastLines()
	sweeps, err := j.readPrintedSweeps(ctx)
	if err != nil {
		return err
	}
	warnings = append(warnings, verdict.SweepWarnings(sweeps)...)
	if len(curves)+len(warnings)+len(sweeps) == 0 {
		return nil
	}
	return j.writeIfUnchanged(ctx, func(w *attemptWrite) error {
		if err := w.warn(warnings...); err != nil {
			return err
		}
		dropped, err := w.tx.ExtendCurves(w.run.ID, w.attempt.Number, curves, runlog.AlwaysKept(&w.run.Spec))
		if err != nil {
			return err
		}
		if dropped != "" {
			if err := w.warn(runlog.TooManySeries(dropped)); err != nil {
				return err
			}
		}
		// A warning may have failed the attempt.
		j.attempt = w.attempt
		j.basis = basisOf(w.attempt)
		return w.tx.AddSweeps(w.run, sweeps)
	})
}

// readLastLines finishes the readings. It returns the points of their last lines, and the first warning of each code.
func (j *judgement) readLastLines() ([]runlog.Curve, []spec.Cause) {
	reader := lastLineReader{spec: &j.run.Spec, plain: runlog.NewPlainWatch(&j.run.Spec)}
	if fault := j.attempt.Fault; fault != nil && fault.Code == spec.CauseBadInput {
		reader.watch = reader.plain // its patterns may be what failed it
	}
	var curves runlog.Curves
	var warnings []spec.Cause
	for i, reading := range j.readings {
		if reading == nil {
			continue
		}
		emit := func(name string, from wire.Origin, point spec.Point) {
			curves.Add(name, runlog.InProcess(from, j.ranks[i].Rank, &j.run.Spec), point)
		}
		if !reader.read(reading, emit) {
			j.lastLineUnread = true
		}
		for _, warning := range reading.Warnings(j.ranks[i].Rank, j.ranks[i].Node) {
			if known := slices.IndexFunc(warnings, hasCode(warning.Code)); known >= 0 {
				verdict.Revise(&warnings[known], warning, &j.run.Spec)
			} else {
				warnings = append(warnings, warning)
			}
		}
	}
	return curves.List, warnings
}

const (
	// lastLinesTime is the processor time that an attempt's patterns get for all its last lines.
	lastLinesTime = 500 * time.Millisecond
	// slowestMatch is for one byte and one instruction. A match cannot be interrupted, so none starts that might overrun.
	slowestMatch = 15 * time.Nanosecond
)

// lastLineReader reads the lines that ranks left without a newline. If there are none, it compiles no pattern.
type lastLineReader struct {
	spec  *spec.Spec
	plain *runlog.Watch // without the patterns
	watch *runlog.Watch
	spent time.Duration
}

// read reports false if it had to leave the user's patterns out.
func (l *lastLineReader) read(reading *runlog.Reading, emit runlog.Emit) bool {
	length := len(reading.Lines.Partial)
	if length == 0 {
		reading.Flush(l.plain, emit)
		return true
	}
	if l.watch == nil {
		l.spent += cputime.Of(func() { l.watch = runlog.NewWatch(l.spec) })
	}
	worstCase := time.Duration(l.watch.Size()*length) * slowestMatch
	if l.watch.HasPatterns() && l.spent+worstCase > lastLinesTime {
		reading.Flush(l.plain, emit)
		return false
	}
	l.spent += cputime.Of(func() { reading.Flush(l.watch, emit) })
	return true
}
