package ingest

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// contents is a group of batches, sorted by where each part is stored.
type contents struct {
	attempt *attempt
	log     *slog.Logger

	progress            []store.NodeProgress
	summaries           []store.PackedSummary
	logs                []store.Piece
	values, probeValues []store.Piece
	environments        []environment
	execOutput          bool

	// These are the results, which count only while the attempt is live.
	curves             runlog.Curves
	probeSeries        []probeCount
	warnings, failures []store.Fact
	events             []processEvents
	times              stepTimes
}

type environment struct {
	rank      int
	variables map[string]string
}

func (c *contents) add(d *delivery, now store.Time) {
	progress := store.NodeProgress{Node: d.node, Version: d.batch.Version, State: d.batch.Progress}
	earlierEvents := len(c.events)
	for _, piece := range d.body.Pieces {
		process := c.attempt.nodes[d.node].processes[piece.Process]
		c.addPiece(&process, piece)
		if (process.ExecSession == nil || process.Task() != nil) && piece.Stream != wire.StreamEnvironment && piece.Stream != wire.StreamProbe {
			progress.HeardAt = now
		}
	}
	c.progress = append(c.progress, progress)
	if len(d.batch.Summary) > 0 {
		c.summaries = append(c.summaries, store.PackedSummary{Node: d.node, ReceivedAt: now.Add(-time.Since(d.arrived)), Data: d.batch.Summary})
	}
	c.values = appendValues(c.values, d.body.Values)
	c.probeValues = appendValues(c.probeValues, d.body.ProbeValues)
	for _, s := range d.body.Series {
		c.curves.AddColumns(s)
	}
	c.addProbeSeries(d.body.ProbeSeries)
	c.times.addBatch(&d.body, c.events[earlierEvents:], clockOf(d, now))
	if d.body.Failure != nil {
		c.failures = append(c.failures, store.Fact{AttemptID: c.attempt.id, Failure: d.body.Failure})
	}
}

func appendValues(pieces []store.Piece, list []wire.RankValues) []store.Piece {
	for _, values := range list {
		if values.WorldRank >= 0 {
			pieces = append(pieces, store.Piece{Rank: values.WorldRank, Data: values.Series, Counter: values.Counter})
		}
	}
	return pieces
}

// probeCount is the points that one process's probe has for series of the whole run.
type probeCount struct {
	counter int64
	points  pointsByName
}

func (c *contents) addProbeSeries(list []wire.SeriesPoints) {
	for _, s := range list {
		if len(c.probeSeries) == 0 || c.probeSeries[len(c.probeSeries)-1].counter != s.Counter {
			c.probeSeries = append(c.probeSeries, probeCount{s.Counter, pointsByName{}})
		}
		c.probeSeries[len(c.probeSeries)-1].points.add(s)
	}
}

func (c *contents) addPiece(process *store.Process, piece wire.Piece) {
	switch piece.Stream {
	case wire.StreamLog:
		c.logs = append(c.logs, store.Piece{Rank: process.LogRank(), Offset: piece.Offset, Data: piece.Data, Gap: piece.Gap})
		c.execOutput = c.execOutput || process.ExecSession != nil && process.Task() == nil
	case wire.StreamEnvironment:
		var variables map[string]string
		if json.Unmarshal(piece.Data, &variables) == nil {
			c.environments = append(c.environments, environment{process.Rank, variables})
		}
	case wire.StreamEvents:
		c.events = append(c.events, c.decodeEvents(piece))
	}
	if len(piece.Warnings) > 0 {
		c.warnings = append(c.warnings, store.Fact{AttemptID: c.attempt.id, Process: piece.Process, Warnings: piece.Warnings})
	}
}

// pointsByName gathers a probe's points for series of the whole run.
type pointsByName map[string][]spec.Point

func (p pointsByName) add(s wire.SeriesPoints) {
	for i := range min(len(s.Steps), len(s.Values)) {
		p[s.Name] = append(p[s.Name], spec.Point{Step: s.Steps[i], Value: spec.Float(s.Values[i])})
	}
}

// merge makes one series of each name. The first value to arrive for a step stands.
func (p pointsByName) merge() []spec.Series {
	list := make([]spec.Series, 0, len(p))
	for _, name := range slices.Sorted(maps.Keys(p)) {
		list = append(list, spec.Series{Name: name, Points: runlog.FirstOfEachStep(p[name])})
	}
	return list
}

func (c *contents) write(tx *store.Tx, segments *store.Segments, runLogQuota int64) error {
	a := c.attempt
	if _, err := tx.Cursor(a.runID); err != nil { // A deleted run has no cursor.
		return err
	}
	if err := tx.AdvanceProgress(a.id, c.progress); err != nil {
		return err
	}
	if err := tx.SaveSummaries(a.id, c.summaries); err != nil {
		return fmt.Errorf("store summaries: %w", err)
	}
	if err := tx.AddLogs(segments, runLogQuota); err != nil {
		return fmt.Errorf("store logs: %w", err)
	}
	if c.execOutput {
		tx.Wake(store.ExecSessionTopic(a.id))
	}
	for _, e := range c.environments {
		if err := tx.SaveEnvironment(a.id, e.rank, e.variables); err != nil {
			return err
		}
	}
	if !c.hasResults() {
		return nil
	}
	_, err := tx.LiveAttempt(a.id)
	if errors.Is(err, store.ErrAttemptEnded) {
		return nil // A node that comes back late adds to the log, but not to the results.
	}
	if err != nil {
		return err
	}
	return c.writeResults(tx, segments, runLogQuota)
}

func (c *contents) hasResults() bool {
	points := len(c.curves.List) + len(c.probeSeries) + len(c.values) + len(c.probeValues)
	return points+len(c.warnings)+len(c.events)+len(c.failures)+len(c.times.ends)+len(c.times.saves) > 0
}

func (c *contents) writeResults(tx *store.Tx, segments *store.Segments, runLogQuota int64) error {
	a := c.attempt
	dropped, err := tx.ExtendCurves(a.runID, a.number, c.curves.List, a.alwaysKept)
	if err != nil {
		return fmt.Errorf("store series: %w", err)
	}
	if dropped != "" {
		c.warn(runlog.TooManySeries(dropped))
	}
	for _, count := range c.probeSeries {
		if err := tx.ExtendProbeMetrics(a.runID, a.number, count.counter, count.points.merge()); err != nil {
			return fmt.Errorf("store the probe's series: %w", err)
		}
	}
	if err := c.writeValues(tx, segments, runLogQuota); err != nil {
		return err
	}
	if err := tx.AddStepTimes(a.id, c.times.ends, c.times.saves); err != nil {
		return fmt.Errorf("store the times of steps: %w", err)
	}
	for _, events := range c.events {
		if err := a.storeEvents(tx, events); err != nil {
			return fmt.Errorf("store the events of process %d: %w", events.process, err)
		}
	}
	for _, fact := range slices.Concat(c.failures, c.warnings) {
		if err := tx.RecordFact(fact); err != nil {
			return err
		}
	}
	return nil
}

// writeValues warns under two codes, because a run keeps only the first warning of each.
func (c *contents) writeValues(tx *store.Tx, segments *store.Segments, quota int64) error {
	dropped, err := tx.AddValues(segments, quota)
	if err != nil {
		return fmt.Errorf("store ranks' values: %w", err)
	}
	if dropped {
		c.warn(spec.Cause{Code: spec.CauseSeriesDropped,
			Evidence: fmt.Sprintf("the ranks' own values have passed the run's quota of %v, so the middle of them is dropped", spec.Size(quota)),
			Advice:   "The run's own series are whole, and checks see every rank. Report less often, or raise the server's --run-log-quota."})
	}
	dropped, err = tx.AddProbeValues(segments, quota)
	if err != nil {
		return fmt.Errorf("store the probe's values: %w", err)
	}
	if dropped {
		c.warn(spec.Cause{Code: spec.CauseProbeSeriesDropped,
			Evidence: fmt.Sprintf("the probe's series of single ranks have passed their quota of %v, so the middle of them is dropped", spec.Size(quota)),
			Advice:   "This takes nothing from the script's values, the series of the whole run or the verdicts. To keep more, raise the server's --run-log-quota."})
	}
	return nil
}

func (c *contents) warn(warning spec.Cause) {
	c.warnings = append(c.warnings, store.Fact{AttemptID: c.attempt.id, Warnings: []spec.Cause{warning}})
}
