package ingest

import (
	"context"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/store"
)

// MaxSeriesPerBatch bounds one batch of posted metrics.
const MaxSeriesPerBatch = 1000

// Metrics adds posted points to a run's current attempt, or to its first if it
// is still queued. A fault in them is a [spec.Invalid], and stores nothing.
func (in *Ingest) Metrics(ctx context.Context, runID int64, series []spec.Series) error {
	return in.store.WriteOutput(ctx, runID, func(tx *store.Tx) error {
		run, err := tx.Run(runID)
		if err != nil {
			return err
		}
		if err := checkSeries(series, max(run.Spec.Ranks(), run.Spec.Processes())); err != nil {
			return err
		}
		if err := tx.AppendMetrics(runID, max(run.Attempt, 1), series); err != nil {
			return err
		}
		return warnOfPosted(tx, run, series)
	})
}

// warnOfPosted warns of posted points that are not finite. They never end a run, so one that is set to fail on them gets no warning.
func warnOfPosted(tx *store.Tx, run *store.Run, series []spec.Series) error {
	warning := firstNonfinite(run.Spec.Train, series)
	if warning == nil || run.Attempt == 0 || run.State.Ended() || run.Spec.OnNonfinite == spec.NonfiniteFail {
		return nil
	}
	// Each later post would otherwise cost a fact and a control write.
	if slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Code == warning.Code }) {
		return nil
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	warning.Advice = "Lower the learning rate, check that step's data, and resume from an earlier checkpoint."
	return tx.RecordFact(store.Fact{AttemptID: attempt.ID, Warnings: []spec.Cause{*warning}})
}

func checkSeries(series []spec.Series, ranks int) error {
	switch {
	case series == nil:
		return spec.InvalidField("series", `is required; send {"series": [{"name": "loss", "points": [[1, 0.5]]}]}`)
	case len(series) > MaxSeriesPerBatch:
		return spec.InvalidField("series", "has %d entries; send at most %d at a time", len(series), MaxSeriesPerBatch)
	}
	for i, s := range series {
		field := fmt.Sprintf("series[%d]", i)
		switch {
		case !spec.ValidSeriesName(s.Name):
			return spec.InvalidField(field+".name", "must be 1 to %d bytes of printable text with no comma", spec.MaxSeriesNameBytes)
		case s.Rank != nil && (*s.Rank < 0 || *s.Rank >= ranks):
			return spec.InvalidField(field+".rank", "%d is not one of the run's ranks; use 0 to %d, or null for the whole run", *s.Rank, ranks-1)
		case s.Points == nil:
			return spec.InvalidField(field+".points", "is required; send a list of [step, value]")
		}
	}
	return nil
}
