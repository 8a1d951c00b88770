package ingest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"ringside/scheduler"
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
			in.log.Warn("skipped an event that cannot be read", "run", p.source.ID, "rank", p.process.Rank, "error", err)
			continue
		}
		series = append(series, event.Series...)
		if err := storeEvent(tx, p, event); err != nil {
			return err
		}
	}
	if err := tx.AppendMetrics(p.source.ID, p.source.attempt, series); err != nil || p.source.Spec.OnNonfinite == spec.NonfiniteFail {
		return err // a rank that is to fail says why itself
	}
	if warning := nonfinite(p.source.Spec.Train, series); warning != nil && !slices.ContainsFunc(p.source.Warnings, func(w spec.Cause) bool { return w.Nonfinite() }) {
		return scheduler.Warn(tx, p.AttemptID, []spec.Cause{*warning})
	}
	return nil
}

// nonfinite finds the first step that went wrong in training that goes on regardless. Under fp16, gradients overflow as a matter of routine.
func nonfinite(train *spec.Train, series []spec.Series) *spec.Cause {
	for _, s := range series {
		for _, p := range s.Points {
			cause := spec.Cause{Step: &p.Step, Advice: "To stop a run there, and learn the rank and the tensor, set on_nonfinite: fail."}
			switch {
			case s.Name == spec.SeriesLoss && !p.Value.IsFinite():
				cause.Code, cause.Evidence = spec.CauseNonfiniteLoss, fmt.Sprintf("the loss was not finite at step %d", p.Step)
			case s.Name == spec.SeriesNonfiniteGrads && p.Value > 0 && train != nil && train.Precision != "fp16":
				cause.Code, cause.Evidence = spec.CauseNonfiniteGradient, fmt.Sprintf("gradients were not finite at step %d", p.Step)
			default:
				continue
			}
			return new(cause)
		}
	}
	return nil
}

func storeEvent(tx *store.Tx, p *piece, event wire.Event) error {
	switch run := p.source; {
	case event.Sweep != nil:
		return tx.SaveSweep(run.ID, run.attempt, *event.Sweep, verdict.Shape(*event.Sweep, &run.Spec))
	case event.Row != nil:
		return tx.AppendSweepRow(run.ID, run.attempt, *event.Row)
	case event.Diagnosis != nil:
		return scheduler.Diagnosed(tx, p.AttemptID, *event.Diagnosis)
	case event.Warning != nil:
		return scheduler.WarnOfRank(tx, p.AttemptID, *event.Warning)
	case event.Fabric != nil:
		return storeFabric(tx, run.ID, event.Fabric)
	case event.Check != nil:
		return storeCheck(tx, run.ID, *event.Check)
	case event.Cause != nil:
		process, err := tx.Process(p.AttemptID, p.Process)
		if err != nil || process.Reported != nil {
			return err
		}
		process.Reported = event.Cause
		return tx.SaveProcess(process)
	}
	return nil
}

func storeFabric(tx *store.Tx, runID int64, fabric *spec.Fabric) error {
	run, err := tx.Run(runID)
	if err != nil {
		return err
	}
	run.Fabric = fabric
	return tx.SaveRun(run)
}

func storeCheck(tx *store.Tx, runID int64, check spec.Check) error {
	run, err := tx.Run(runID)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(run.Checks, func(c spec.Check) bool { return c.Name == check.Name }); i >= 0 {
		run.Checks[i] = check
	} else {
		run.Checks = append(run.Checks, check)
	}
	return tx.SaveRun(run)
}
