// Package batcher parses an allocation's output, and gathers it into batches for the server.
// Workers run it. The server runs it too, for workers that send raw bytes.
package batcher

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"unicode/utf8"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/spool"
)

// Batcher holds how far an allocation's streams are read, and the batch under way. One goroutine uses it at a time.
type Batcher struct {
	attemptID, node string
	spec            *spec.Spec
	watches         *Watches
	watch           *watch

	version int64 // of the last batch
	streams map[streamKey]*stream
	// broken says that the parser has panicked. Logs are still kept.
	broken bool

	body   wire.BatchBody
	script scriptPoints
	probe  probePoints
}

type streamKey struct {
	process int
	name    wire.Stream
}

type stream struct {
	wire.StreamProgress
	reading *runlog.Reading // decoded from Reading when it is first needed
	changed bool            // since Reading was encoded
}

// Process is what parsing needs to know of a process.
type Process struct {
	Rank int
	// ExecSession says that its output is no result of the run.
	ExecSession bool
	Task        *wire.Task
}

// reportsAs gives the process whose results a stream has, if it has any.
// The ranks that a leader starts over ssh log on their own nodes, and count as the leader's.
func (p Process) reportsAs(name wire.Stream) (rank int, hasResults bool) {
	if p.ExecSession {
		return 0, name == wire.StreamLogged
	}
	return p.Rank, name == wire.StreamLog || name == wire.StreamMetrics || name == wire.StreamLogged
}

// New returns a batcher at the start of every stream.
func New(attemptID, node string, s *spec.Spec, watches *Watches) *Batcher {
	return &Batcher{attemptID: attemptID, node: node, spec: s, watches: watches, watch: watches.of(attemptID, s),
		streams: map[streamKey]*stream{}}
}

// Resume forgets the batch under way, and goes on from the end of an earlier one.
func (b *Batcher) Resume(from wire.Resume) error {
	var progress []wire.StreamProgress
	if from.Version > 0 {
		if err := wire.Unpack(from.Progress, &progress); err != nil {
			return fmt.Errorf("read how far the output is stored: %w", err)
		}
	}
	b.version = from.Version
	b.broken = false
	b.startBatch()
	clear(b.streams)
	for _, p := range progress {
		b.streams[streamKey{p.Process, p.Stream}] = &stream{StreamProgress: p}
	}
	return nil
}

// startBatch empties the batch under way.
func (b *Batcher) startBatch() {
	b.body = wire.BatchBody{}
	b.script = scriptPoints{}
	b.probe = probePoints{}
}

// NextByte is the offset up to which a stream has been added.
func (b *Batcher) NextByte(process int, name wire.Stream) int64 {
	if st := b.streams[streamKey{process, name}]; st != nil {
		return st.NextByte
	}
	return 0
}

var knownStreams = []wire.Stream{wire.StreamLog, wire.StreamEvents, wire.StreamMetrics, wire.StreamEnvironment, wire.StreamProbe, wire.StreamLogged}

// Add takes bytes of a stream. It drops those that it has had, and takes an offset beyond them as a gap.
// The stamps, if there are any, time the steps that it finds.
func (b *Batcher) Add(output wire.Output, process Process, stamps ...spool.Stamp) {
	next := b.NextByte(output.Process, output.Stream)
	end := output.Offset + int64(len(output.Data))
	if end <= next || len(output.Data) == 0 || output.Offset < 0 || !slices.Contains(knownStreams, output.Stream) {
		return
	}
	piece := wire.Piece{Process: output.Process, Stream: output.Stream, Offset: max(output.Offset, next)}
	piece.Data = output.Data[piece.Offset-output.Offset:]
	if piece.Offset > next {
		piece.Gap = explainGap(next, piece.Offset)
	}
	key := streamKey{output.Process, output.Stream}
	if b.streams[key] == nil {
		b.streams[key] = &stream{StreamProgress: wire.StreamProgress{Process: output.Process, Stream: output.Stream}}
	}
	st := b.streams[key]
	st.NextByte = end
	if piece.Stream == wire.StreamProbe {
		b.addProbeSteps(piece)
		return
	}

	if rank, hasResults := process.reportsAs(piece.Stream); hasResults && !b.broken {
		if err := b.parse(st, &piece, rank, process.Task, stamps); err != nil {
			b.broken = true
			b.body.Failure = &spec.Cause{Code: spec.CauseExit, Advice: "This is a fault in Ringside. The log is kept whole.",
				Evidence: fmt.Sprintf("the %s of process %d could not be parsed: %v", piece.Stream, piece.Process, err)}
		}
	}
	if piece.Stream == wire.StreamMetrics || piece.Stream == wire.StreamLogged {
		piece.Data = nil
	}
	b.body.Pieces = append(b.body.Pieces, piece)
}

// explainGap tells from its offsets why a spool lacks some bytes. The spool deletes only whole files: past the
// head of a log that is over its quota, or once the server has them. A write that fails may end anywhere.
func explainGap(start, end int64) string {
	switch {
	case end%wire.SpoolFileBytes != 0:
		return wire.GapDisk
	case start > wire.LogHeadBytes-utf8.UTFMax:
		return wire.GapRankQuota
	default:
		return wire.GapRestore
	}
}

// parse finds the series and warnings in a piece of a rank's log or records.
func (b *Batcher) parse(st *stream, piece *wire.Piece, rank int, task *wire.Task, stamps []spool.Stamp) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic: %v", recovered)
		}
	}()
	reading, err := st.open()
	if err != nil {
		return err
	}
	known := reading.Warnings(rank, b.node)
	data := piece.Data
	if piece.Gap != "" { // The lines on both sides of a gap are torn.
		reading.Gap(b.watch.plain)
		data = data[bytes.IndexAny(data, "\r\n")+1:]
	}
	emit := b.collector(rank, task)
	for part, written := range stamped(data, st.NextByte, stamps) {
		reading.OnStep = b.stepTimer(written)
		switch piece.Stream {
		case wire.StreamMetrics:
			reading.WriteRecords(part, b.watch.plain, emit)
		case wire.StreamLogged:
			reading.WriteLogged(part, b.watch.plain, emit)
		default:
			b.watches.read(b.watch, b.spec, reading, part, emit)
		}
	}
	if warnings := reading.Warnings(rank, b.node); !reflect.DeepEqual(warnings, known) {
		for i := range warnings {
			task.Name(&warnings[i])
		}
		piece.Warnings = warnings
	}
	if piece.Gap != "" && piece.Stream != wire.StreamLog { // A log shows its own gaps.
		piece.Warnings = append(piece.Warnings, spec.Cause{
			Code:     spec.CauseSeriesDropped,
			Node:     b.node,
			Evidence: fmt.Sprintf("the series of process %d lack some steps: records were dropped %s", rank, piece.Gap),
			Advice:   "Check the space in the worker's data folder, or report less often.",
		})
	}
	if b.watch.gaveUp() {
		b.body.Failure = &slowPatterns
	}
	return nil
}

// open returns the stream's reading, for a change.
func (st *stream) open() (*runlog.Reading, error) {
	if st.reading == nil {
		reading := &runlog.Reading{}
		if len(st.Reading) > 0 {
			if err := json.Unmarshal(st.Reading, reading); err != nil {
				return nil, fmt.Errorf("load the parser's state: %w", err)
			}
		}
		st.reading = reading
	}
	st.changed = true
	return st.reading, nil
}

// Empty reports whether nothing new has been added since the last batch.
func (b *Batcher) Empty() bool { return len(b.body.Pieces) == 0 && !b.probe.added }

// Cut ends the batch under way, and returns it.
func (b *Batcher) Cut() (wire.Batch, error) {
	values, err := b.script.rankValues()
	if err != nil {
		return wire.Batch{}, err
	}
	b.body.Values = values
	b.body.Series = b.script.runSeries()
	b.body.ProbeSeries = b.probe.runSeries()
	b.body.ProbeValues, err = b.probe.rankValues()
	if err != nil {
		return wire.Batch{}, err
	}
	packedBody, err := wire.Pack(b.body)
	if err != nil {
		return wire.Batch{}, err
	}
	progress, err := b.packProgress()
	if err != nil {
		return wire.Batch{}, err
	}
	b.version++
	b.startBatch()
	return wire.Batch{AttemptID: b.attemptID, Version: b.version, Body: packedBody, Progress: progress}, nil
}

func (b *Batcher) packProgress() ([]byte, error) {
	keys := slices.SortedFunc(maps.Keys(b.streams), func(x, y streamKey) int {
		return cmp.Or(cmp.Compare(x.name, y.name), cmp.Compare(x.process, y.process))
	})
	progress := make([]wire.StreamProgress, len(keys))
	for i, key := range keys {
		st := b.streams[key]
		if st.changed {
			encoded, err := json.Marshal(st.reading)
			if err != nil {
				return nil, err
			}
			st.Reading = encoded
			st.changed = false
		}
		progress[i] = st.StreamProgress
	}
	return wire.Pack(progress)
}
