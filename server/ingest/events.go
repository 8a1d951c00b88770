package ingest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// processEvents is the events in one piece of a built-in rank's stream.
type processEvents struct {
	process int
	events  []wire.Event
}

func (c *contents) decodeEvents(piece wire.Piece) processEvents {
	decoded := processEvents{process: piece.Process}
	for line := range bytes.Lines(piece.Data) {
		var event wire.Event
		if err := json.Unmarshal(line, &event); err != nil {
			c.log.Warn("skipped an event that cannot be read", "run", c.attempt.runID, "process", piece.Process, "error", err)
			continue
		}
		decoded.events = append(decoded.events, event)
	}
	return decoded
}

// storeEvents makes one frame of all the events' points.
func (a *attempt) storeEvents(tx *store.Tx, p processEvents) error {
	var series []spec.Series
	for _, event := range p.events {
		series = append(series, event.Series...)
		event.Series = nil
		if err := a.storeEvent(tx, p.process, event); err != nil {
			return err
		}
	}
	if err := tx.AppendMetrics(a.runID, a.number, series); err != nil {
		return err
	}
	if a.builtIn.OnNonfinite == spec.NonfiniteFail {
		return nil // The rank fails by itself, and reports the cause.
	}
	warning := firstNonfinite(a.builtIn.Train, series)
	if warning == nil {
		return nil
	}
	return tx.RecordFact(store.Fact{AttemptID: a.id, Process: p.process, Event: &wire.Event{Warning: warning}})
}

// firstNonfinite finds the first step whose loss or gradients were not finite.
// It ignores gradients under fp16, where they overflow routinely.
func firstNonfinite(train *spec.Train, series []spec.Series) *spec.Cause {
	const advice = "To stop a run there, and learn the rank and the tensor, set on_nonfinite: fail."
	for _, s := range series {
		for _, p := range s.Points {
			switch {
			case s.Name == spec.SeriesLoss && !p.Value.IsFinite():
				evidence := fmt.Sprintf("the loss was not finite at step %d", p.Step)
				return &spec.Cause{Code: spec.CauseNonfiniteLoss, Step: new(p.Step), Evidence: evidence, Advice: advice}
			case s.Name == spec.SeriesNonfiniteGrads && p.Value > 0 && train != nil && train.Precision != "fp16":
				evidence := fmt.Sprintf("gradients were not finite at step %d", p.Step)
				return &spec.Cause{Code: spec.CauseNonfiniteGradient, Step: new(p.Step), Evidence: evidence, Advice: advice}
			}
		}
	}
	return nil
}

// storeEvent stores a sweep itself. An event that changes the run becomes a fact.
func (a *attempt) storeEvent(tx *store.Tx, process int, event wire.Event) error {
	switch {
	case event.Sweep != nil:
		return tx.SaveSweep(a.runID, a.number, *event.Sweep, verdict.Shape(*event.Sweep, &a.builtIn))
	case event.Row != nil:
		return tx.AppendSweepRow(a.runID, a.number, *event.Row)
	case event.Diagnosis != nil, event.Warning != nil, event.Fabric != nil, event.Check != nil, event.Cause != nil:
		return tx.RecordFact(store.Fact{AttemptID: a.id, Process: process, Event: &event})
	}
	return nil
}
