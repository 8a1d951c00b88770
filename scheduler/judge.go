package scheduler

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"ringside/formats/nccltests"
	"ringside/formats/runlog"
	"ringside/formats/textfile"
	"ringside/internal/cputime"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// evidence is what an attempt's ranks left.
type evidence struct {
	ranks       []store.Process
	allocations []store.Allocation
	readings    []*runlog.Reading // of each rank's log; nil if it printed nothing
	// lastLineUnread says that the patterns were too costly for some rank's last line.
	lastLineUnread bool
}

func (e *evidence) allFinished() bool {
	return !slices.ContainsFunc(e.ranks, func(p store.Process) bool { return p.Exit == nil || p.Exit.Code != 0 || p.Exit.Stopped })
}

// Last lines are read in the write transaction, for which every other run waits.
const (
	// lastLinesTime is the processor time that an attempt's patterns get there.
	lastLinesTime = 500 * time.Millisecond
	// slowestMatch is for one byte and one instruction. A match cannot be interrupted, so none starts that might overrun.
	slowestMatch = 15 * time.Nanosecond
)

// lastLines reads the lines that an attempt's ranks left without an end. If there are none, it compiles nothing.
type lastLines struct {
	spec  *spec.Spec
	watch *runlog.Watch
	spent time.Duration
}

// read reports false if it had to leave the user's patterns out.
func (ll *lastLines) read(reading *runlog.Reading, emit runlog.Emit) bool {
	length := len(reading.Lines.Partial)
	if length == 0 {
		return true
	}
	if ll.watch == nil {
		ll.spent += cputime.Of(func() { ll.watch = runlog.NewWatch(ll.spec) })
	}
	if ll.watch.HasPatterns() && ll.spent+time.Duration(ll.watch.Size()*length)*slowestMatch > lastLinesTime {
		reading.Flush(runlog.NewWatch(&spec.Spec{Kind: ll.spec.Kind}), emit)
		return false
	}
	ll.spent += cputime.Of(func() { reading.Flush(ll.watch, emit) })
	return true
}

// gather also takes in what the ranks' last lines show, if those have no end.
func (l *life) gather() (*evidence, error) {
	ranks, err := l.tx.Ranks(l.attempt.ID)
	if err != nil {
		return nil, err
	}
	offsets, err := l.tx.StreamOffsets(l.attempt.ID)
	if err != nil {
		return nil, err
	}
	allocations, err := l.tx.Allocations(l.attempt.ID)
	if err != nil {
		return nil, err
	}
	e := &evidence{ranks: ranks, allocations: allocations, readings: make([]*runlog.Reading, len(ranks))}
	last := lastLines{spec: &l.run.Spec}
	if l.attempt.Outcome != "" && l.attempt.Fault != nil && l.attempt.Fault.Code == spec.CauseBadInput {
		last.spec = &spec.Spec{Kind: l.run.Kind} // its patterns may be what failed it
	}
	var points runlog.Points
	for _, offset := range offsets {
		if offset.Stream != wire.StreamLog || offset.Process >= len(ranks) || len(offset.Reading) == 0 {
			continue
		}
		reading, rank := &runlog.Reading{}, ranks[offset.Process]
		if err := json.Unmarshal(offset.Reading, reading); err != nil {
			return nil, fmt.Errorf("load what was read of rank %d's log: %w", rank.Rank, err)
		}
		if !last.read(reading, points.Add) {
			e.lastLineUnread = true
		}
		if err := l.warn(reading.Warnings(rank.Rank, rank.Node)); err != nil {
			return nil, err
		}
		e.readings[offset.Process] = reading
	}
	return e, l.tx.ExtendMetrics(l.run.ID, l.attempt.Number, points.Series)
}

// cause is why the attempt failed.
func (l *life) cause(e *evidence) (*spec.Cause, error) {
	if found := l.attempt.Fault; l.run.Kind == spec.KindDiagnose && found != nil && (l.run.Suspects != nil || found.Code == spec.CauseBadNode) {
		return found, nil // which takes in the ranks that crashed
	}
	if found := l.attempt.Fault; found != nil && found.Code == spec.CauseNodeFault {
		return found, nil // which explains whatever its ranks met
	}
	endings := make([]verdict.Ending, len(e.ranks))
	for i, p := range e.ranks {
		if endings[i] = (verdict.Ending{Rank: p.Rank, Node: p.Node, Exit: p.Exit, Reported: p.Reported}); e.readings[i] != nil {
			endings[i].Logged = e.readings[i].Failures.Cause()
		}
	}
	var finding *verdict.Fault
	if l.attempt.Fault != nil {
		finding = &verdict.Fault{Cause: *l.attempt.Fault, At: l.attempt.FoundAt.Time()}
	}
	cause := verdict.FirstCause(finding, endings)
	if cause == nil {
		return &spec.Cause{Code: spec.CauseExit, Evidence: l.attempt.Reason, Advice: "Read the logs of the run and of its workers."}, nil
	}
	if cause.Code != spec.CauseExit || cause.Rank == nil || cause.Line != 0 {
		return cause, nil
	}
	return cause, l.addLastLine(cause)
}

// addLastLine quotes the rank that a cause names.
func (l *life) addLastLine(cause *spec.Cause) error {
	tail, err := l.logTail(*cause.Rank, 4<<10)
	if line := textfile.LastLine(tail); line != "" {
		cause.Evidence = fmt.Sprintf("%s; its last line: %s", cause.Evidence, line)
	}
	return err
}

func (l *life) logTail(rank, size int) (tail []byte, err error) {
	chunks, _, err := l.tx.LogTail(store.LogFilter{RunID: l.run.ID, Attempt: l.attempt.Number, Rank: &rank, Until: math.MaxInt64}, size)
	for _, chunk := range chunks {
		tail = append(tail, chunk.Data...)
	}
	return tail, err
}

// check adds the checks of the spec's expectations to the run.
func (l *life) check(e *evidence) error {
	if err := l.storePrintedSweeps(e); err != nil || len(l.run.Spec.Expect) == 0 {
		return err
	}
	nodes, err := l.tx.AttemptNodes(l.attempt.ID)
	if err != nil {
		return err
	}
	results := &verdict.Results{Labels: map[string]map[string]string{}, Matches: map[int]string{}, LastLineUnread: e.lastLineUnread}
	for _, node := range nodes {
		results.Labels[node.Name] = node.Labels
	}
	for rank, reading := range slices.Backward(e.readings) {
		if reading != nil {
			results.Printed = true
			for i, line := range reading.Matches {
				results.Matches[i] = fmt.Sprintf("rank %d: %s", rank, line)
			}
		}
	}
	// A match shows that the patterns were in use, and saves parsing them.
	results.PatternsUnread = results.Printed && len(results.Matches) == 0 && !l.run.Spec.PatternsFit()
	if err := l.tx.LoadResults(l.run, results); err != nil {
		return err
	}
	l.run.Checks = append(l.run.Checks, verdict.Judge(l.run.Spec.Expect, results)...)
	return nil
}

// storePrintedSweeps reads the tables of a command that ran nccl-tests.
func (l *life) storePrintedSweeps(e *evidence) error {
	const enough = 8 << 20
	rank := slices.IndexFunc(e.readings, func(r *runlog.Reading) bool { return r != nil && r.Table })
	if rank < 0 {
		return nil
	}
	tail, err := l.logTail(rank, enough)
	if err != nil {
		return err
	}
	sweeps, _, _ := nccltests.Read(bytes.NewReader(tail)) // output that is no text has no tables
	return l.tx.AddSweeps(l.run, sweeps)
}
