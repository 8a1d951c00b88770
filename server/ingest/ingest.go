// Package ingest stores what runs produce: logs, events, metrics, artifacts and checkpoints.
package ingest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Ingest takes runs' results into the store.
type Ingest struct {
	store   *store.Store
	log     *slog.Logger
	watches *watches
}

// New returns an Ingest over the store.
func New(s *store.Store, log *slog.Logger) *Ingest {
	return &Ingest{store: s, log: log, watches: newWatches()}
}

// Output stores what a node shipped, and returns an acknowledgement for each
// entry. The data, what was read from it and the offset behind it are one commit,
// so however often a byte is shipped, it counts once.
//
// Output that cannot be stored fails its own attempt, and no other. An error is one that may pass.
func (in *Ingest) Output(ctx context.Context, node string, outputs []wire.Output) ([]wire.Ack, error) {
	acks, err := in.storeOutput(ctx, node, outputs, false)
	if err == nil || store.MayPass(err) {
		return acks, err
	}
	acks = make([]wire.Ack, len(outputs))
	for i, output := range outputs {
		if acks[i], err = in.storeAlone(ctx, node, output); err != nil {
			return nil, err
		}
	}
	return acks, nil
}

// storeAlone stores one entry of a frame that could not be stored whole.
func (in *Ingest) storeAlone(ctx context.Context, node string, output wire.Output) (wire.Ack, error) {
	acks, err := in.storeOutput(ctx, node, []wire.Output{output}, false)
	if err == nil {
		return acks[0], nil
	}
	if store.MayPass(err) {
		return wire.Ack{}, err
	}
	in.log.Error("cannot store a run's output", "attempt", output.AttemptID, "process", output.Process, "stream", output.Stream, "error", err)
	cause := spec.Cause{Code: spec.CauseExit, Advice: "The server's log has the error.",
		Evidence: fmt.Sprintf("the server could not read %d bytes of the %s of process %d", len(output.Data), output.Stream, output.Process)}
	if err := in.store.Write(ctx, func(tx *store.Tx) error {
		return tx.RecordFact(store.Fact{AttemptID: output.AttemptID, Process: output.Process, Failure: &cause})
	}); err != nil {
		return wire.Ack{}, err
	}
	if _, err := in.storeOutput(ctx, node, []wire.Output{output}, true); err != nil && store.MayPass(err) {
		return wire.Ack{}, err
	}
	ack := output.Position
	ack.Offset += int64(len(output.Data))
	return ack, nil
}

// storeOutput stores all the entries or none. With unread, it keeps a log's bytes and takes no results from anything.
func (in *Ingest) storeOutput(ctx context.Context, node string, outputs []wire.Output, unread bool) ([]wire.Ack, error) {
	b := batch{node: node, watches: in.watches, runs: map[string]*source{}, latest: map[wire.Position]store.StreamOffset{}}
	acks := make([]wire.Ack, len(outputs))
	err := in.store.View(ctx, func(r store.Reader) (err error) {
		for i, output := range outputs {
			if acks[i], err = b.add(r, output); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || len(b.pieces) == 0 {
		return acks, err
	}
	// Reading takes time, so it holds neither the writer nor a connection.
	for _, p := range b.pieces {
		p.unread = unread
		if err := b.read(p); err != nil {
			return nil, err
		}
	}
	return acks, in.store.Write(ctx, func(tx *store.Tx) error {
		for _, p := range b.pieces {
			if err := in.commit(tx, p); err != nil {
				return err
			}
		}
		return nil
	})
}

// batch is one frame of output, on its way to the store.
type batch struct {
	node    string
	watches *watches
	runs    map[string]*source                   // by attempt
	latest  map[wire.Position]store.StreamOffset // of each stream, at offset 0, after the pieces so far
	pieces  []*piece
}

type source struct {
	*store.Run
	attempt int
	watch   *watch
}

// piece is the bytes of one entry that the store lacks, and what they show.
type piece struct {
	wire.Output
	source  *source
	process *store.Process
	stored  int64 // where its stream ended before it
	unread  bool

	reading  []byte
	points   runlog.Points
	warnings []spec.Cause
}

func (p *piece) stream() wire.Position {
	return wire.Position{AttemptID: p.AttemptID, Process: p.Process, Stream: p.Stream}
}

var streams = []wire.Stream{wire.StreamLog, wire.StreamEvents, wire.StreamMetrics, wire.StreamEnvironment}

func (b *batch) add(r store.Reader, output wire.Output) (wire.Ack, error) {
	ack := output.Position
	ack.Offset += int64(len(output.Data))
	p := &piece{Output: output}
	var err error
	if p.source, err = b.sourceOf(r, output.AttemptID); err == nil {
		p.process, err = r.Process(output.AttemptID, output.Process)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && (p.process.Node != b.node || !slices.Contains(streams, output.Stream) || output.Offset < 0) {
		return ack, nil // not this node's to report; the acknowledgement lets it move on
	}
	offset, known := b.latest[p.stream()]
	if !known && err == nil {
		offset, err = r.StreamOffset(output.Position)
	}
	if err != nil || offset.NextByte >= ack.Offset || len(output.Data) == 0 {
		ack.Offset = max(ack.Offset, offset.NextByte)
		return ack, err
	}
	p.stored, p.Offset = offset.NextByte, max(output.Offset, offset.NextByte)
	p.Data, offset.NextByte = output.Data[p.Offset-output.Offset:], ack.Offset
	b.latest[p.stream()], b.pieces = offset, append(b.pieces, p)
	return ack, nil
}

func (b *batch) sourceOf(r store.Reader, attemptID string) (*source, error) {
	if b.runs[attemptID] == nil {
		attempt, err := r.Attempt(attemptID)
		if err != nil {
			return nil, err
		}
		run, err := r.Run(attempt.RunID)
		if err != nil {
			return nil, err
		}
		b.runs[attemptID] = &source{run, attempt.Number, b.watches.of(attemptID, &run.Spec)}
	}
	return b.runs[attemptID], nil
}

// read finds the series and warnings in a piece of a rank's log or metrics.
func (b *batch) read(p *piece) (err error) {
	if p.process.ExecSession != nil || p.Stream != wire.StreamLog && p.Stream != wire.StreamMetrics {
		return nil
	}
	offset := b.latest[p.stream()]
	if p.unread {
		p.reading = offset.Reading
		return nil
	}
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("panic in reading output: %v\n%s", recovered, debug.Stack())
		}
	}()
	var reading runlog.Reading
	if offset.Reading != nil {
		if err := json.Unmarshal(offset.Reading, &reading); err != nil {
			return fmt.Errorf("load what was read of rank %d's %s: %w", p.process.Rank, p.Stream, err)
		}
	}
	known, data := reading.Warnings(p.process.Rank, b.node), p.Data
	if p.Offset > p.stored { // the lines on both sides of a gap are torn
		reading.Lines.Partial = nil
		data = data[bytes.IndexAny(data, "\r\n")+1:]
	}
	if p.Stream == wire.StreamLog {
		b.watches.read(p.source.watch, &p.source.Spec, &reading, data, p.points.Add)
	} else {
		reading.WriteRecords(data, p.source.watch.plain, p.points.Add)
	}
	if warnings := reading.Warnings(p.process.Rank, b.node); !reflect.DeepEqual(warnings, known) {
		p.warnings = warnings
	}
	p.reading, err = json.Marshal(reading)
	offset.Reading = p.reading
	b.latest[p.stream()] = offset
	return err
}

func (in *Ingest) commit(tx *store.Tx, p *piece) error {
	err := tx.AdvanceStream(store.StreamOffset{AttemptID: p.AttemptID, Process: p.Process, Stream: p.Stream,
		NextByte: p.Offset + int64(len(p.Data)), Reading: p.reading}, p.stored)
	switch {
	case err != nil:
		return err
	case p.Stream == wire.StreamEnvironment:
		var variables map[string]string
		if json.Unmarshal(p.Data, &variables) == nil {
			err = tx.SaveEnvironment(p.AttemptID, p.process.Rank, variables)
		}
		return err
	case p.Stream == wire.StreamLog:
		if p.process.ExecSession != nil {
			tx.Wake(store.ExecSessionTopic(p.AttemptID))
		}
		if err := tx.AppendLog(p.source.ID, p.source.attempt, p.process.LogRank(), p.Offset, p.Data); err != nil {
			return err
		}
		if p.source.watch.gaveUp() {
			return tx.RecordFact(store.Fact{AttemptID: p.AttemptID, Process: p.Process, Failure: &slowPatterns})
		}
	}
	if p.unread || p.Stream == wire.StreamLog && p.points.Count+len(p.warnings) == 0 {
		return nil
	}
	// A node that comes back late adds to the log, but not to the results.
	if _, err := tx.LiveAttempt(p.AttemptID); errors.Is(err, store.ErrAttemptEnded) {
		return nil
	} else if err != nil {
		return err
	}
	if p.Stream == wire.StreamEvents {
		return in.events(tx, p)
	}
	if err := tx.ExtendMetrics(p.source.ID, p.source.attempt, p.points.Series); err != nil || p.warnings == nil {
		return err
	}
	return tx.RecordFact(store.Fact{AttemptID: p.AttemptID, Process: p.Process, Warnings: p.warnings})
}
