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

// events stores whole lines of a built-in rank's events. All their points make one frame.
func (in *Ingest) events(tx *store.Tx, p *piece) error {
	var series []spec.Series
	for line := range bytes.Lines(p.Data) {
		var event wire.Event
		if err := json.Unmarshal(line, &event); err != nil {
			in.log.Warn("skipped an event that cannot be read", "run", p.source.ID, "process", p.Process, "error", err)
			continue
		}
		series = append(series, event.Series...)
		event.Series = nil
		if err := storeEvent(tx, p, event); err != nil {
			return err
		}
	}
	if err := tx.AppendMetrics(p.source.ID, p.source.attempt, series); err != nil {
		return err
	}
	if p.source.Spec.OnNonfinite == spec.NonfiniteFail {
		return nil // the rank fails by itself, and reports the cause
	}
	warning := firstNonfinite(p.source.Spec.Train, series)
	if warning == nil {
		return nil
	}
	return tx.RecordFact(store.Fact{AttemptID: p.AttemptID, Process: p.Process, Event: &wire.Event{Warning: warning}})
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
func storeEvent(tx *store.Tx, p *piece, event wire.Event) error {
	run := p.source
	switch {
	case event.Sweep != nil:
		return tx.SaveSweep(run.ID, run.attempt, *event.Sweep, verdict.Shape(*event.Sweep, &run.Spec))
	case event.Row != nil:
		return tx.AppendSweepRow(run.ID, run.attempt, *event.Row)
	case event.Diagnosis != nil, event.Warning != nil, event.Fabric != nil, event.Check != nil, event.Cause != nil:
		return tx.RecordFact(store.Fact{AttemptID: p.AttemptID, Process: p.Process, Event: &event})
	}
	return nil
}
