package lifecycle

import (
	"context"
	"slices"
	"time"

	"ringside/formats/runlog"
	"ringside/internal/cputime"
	"ringside/spec"
	"ringside/verdict"
	"ringside/wire"
)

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
	if hasFault(j.attempt, spec.CauseBadInput) {
		reader.watch = reader.plain // its patterns may be what failed it
	}
	var curves runlog.Curves
	var warnings []spec.Cause
	for i, reading := range j.readings {
		if reading == nil {
			continue
		}
		p := j.process(i)
		emit := func(name string, from wire.Origin, point spec.Point) {
			curves.Add(name, runlog.InTask(from, p.Rank, p.Task(), &j.run.Spec), point)
		}
		if !reader.read(reading, emit) {
			j.lastLineUnread = true
		}
		for _, warning := range reading.Warnings(p.Rank, p.Node) {
			p.Task().Name(&warning)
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
