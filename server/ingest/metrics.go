package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ringside/formats/runlog"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// MaxSeriesPerBatch bounds one batch of posted metrics.
const MaxSeriesPerBatch = 1000

// Metrics adds posted points to a run's current attempt, or to its first if it
// is still queued. A fault in them is a [spec.Invalid], and stores nothing.
func (in *Ingest) Metrics(ctx context.Context, runID int64, series []spec.Series) error {
	var ofQueued []spec.Cause
	err := in.store.WriteOutput(ctx, runID, func(tx *store.Tx) error {
		run, err := tx.Run(runID)
		if err != nil {
			return err
		}
		warnings, err := storePosted(tx, run, series)
		if err != nil {
			return err
		}
		if run.State == spec.Queued {
			ofQueued = warnings
		}
		return warnOfPosted(tx, run, warnings)
	})
	if err != nil || len(ofQueued) == 0 {
		return err
	}
	return in.store.Write(ctx, func(tx *store.Tx) error { return warnQueued(tx, runID, ofQueued) })
}

// storePosted returns the warnings that are news to the run.
func storePosted(tx *store.Tx, run *store.Run, series []spec.Series) ([]spec.Cause, error) {
	if err := checkSeries(series, max(run.Spec.Ranks(), run.Spec.Processes())); err != nil {
		return nil, err
	}
	dropped, err := tx.PostMetrics(run, series)
	if err != nil {
		return nil, err
	}
	if dropped != "" && !takesWarnings(run) {
		return nil, spec.InvalidField("series", "%q would be past the limit of %d names in an attempt", dropped, runlog.MaxSeries)
	}
	if err := timePosted(tx, run, series); err != nil {
		return nil, err
	}
	warnings, err := postedNonfinite(tx.Reader, run, series)
	if err != nil {
		return nil, err
	}
	if dropped != "" {
		warnings = append(warnings, runlog.TooManySeries(dropped))
	}
	// Each later post would otherwise cost a fact and a control write.
	return slices.DeleteFunc(warnings, run.HasWarningLike), nil
}

// warnQueued gives warnings to a run that had no attempt for a fact. It may have started since.
func warnQueued(tx *store.Tx, runID int64, warnings []spec.Cause) error {
	run, err := tx.Run(runID)
	if err != nil {
		return err
	}
	if run.State != spec.Queued {
		return warnOfPosted(tx, run, warnings)
	}
	for _, warning := range warnings {
		if run.HasWarningLike(warning) {
			continue
		}
		warning.Attempt = max(run.Attempt, 1)
		verdict.Attribute(&warning, &run.Spec)
		run.Warnings = append(run.Warnings, warning)
	}
	return tx.SaveRun(run)
}

// takesWarnings reports whether a run has a live attempt, which a fact needs.
func takesWarnings(run *store.Run) bool { return run.State != spec.Queued && !run.State.Ended() }

// postedNonfinite watches posted series as those of a rank's output are watched. The points must already be stored.
func postedNonfinite(r store.Reader, run *store.Run, list []spec.Series) ([]spec.Cause, error) {
	var warnings []spec.Cause
	for _, s := range list {
		if _, isLoss := runlog.AsLoss(s.Name, wire.Origin{}); isLoss {
			s.Name = spec.SeriesLoss
		}
		if s.Name == spec.SeriesGradNorm && slices.ContainsFunc(s.Points, func(p spec.Point) bool { return !p.Value.IsFinite() }) {
			// Overflows in a row may have begun in earlier posts.
			latest, err := r.LatestPoints(run, s, len(s.Points)+runlog.RoutineOverflows)
			if err != nil {
				return nil, fmt.Errorf("read the latest gradient norms: %w", err)
			}
			s.Points = latest
		}
		warning := cmp.Or(runlog.FirstNonfinite(s.Name, s.Points), firstNonfinite(run.Spec.Train, []spec.Series{s}))
		if warning == nil {
			continue
		}
		warning.WorldRank = s.Rank
		if !run.Spec.HasLauncher() {
			warning.Rank = s.Rank
		}
		warnings = append(warnings, *warning)
	}
	return firstOfEachCode(warnings), nil
}

// firstOfEachCode keeps the earliest warning of each code. It names no rank if several had it at that step.
func firstOfEachCode(warnings []spec.Cause) []spec.Cause {
	slices.SortStableFunc(warnings, func(a, b spec.Cause) int { return cmp.Compare(*a.Step, *b.Step) })
	var firsts []spec.Cause
	for _, warning := range warnings {
		i := slices.IndexFunc(firsts, func(first spec.Cause) bool { return first.Code == warning.Code })
		if i < 0 {
			firsts = append(firsts, warning)
		} else if *firsts[i].Step == *warning.Step && !firsts[i].SameCulprit(&warning) {
			verdict.NameNobody(&firsts[i])
		}
	}
	return firsts
}

// warnOfPosted records warnings for a live run. With on_nonfinite: fail, one of a NaN ends it.
func warnOfPosted(tx *store.Tx, run *store.Run, warnings []spec.Cause) error {
	if len(warnings) == 0 || !takesWarnings(run) {
		return nil
	}
	attempt, err := tx.CurrentAttempt(run)
	if err != nil {
		return err
	}
	return tx.RecordFact(store.Fact{AttemptID: attempt.ID, Warnings: warnings})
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
