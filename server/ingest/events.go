package ingest

import (
	"bytes"
	"encoding/json"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// events stores whole lines of a built-in rank's events. All their points make one frame.
func (in *Ingest) events(tx *store.Tx, attempt *store.Attempt, process *store.Process, lines []byte) error {
	var series []spec.Series
	for line := range bytes.Lines(lines) {
		var event wire.Event
		if err := json.Unmarshal(line, &event); err != nil {
			in.log.Warn("skipped an event that cannot be read", "run", attempt.RunID, "rank", process.Rank, "error", err)
			continue
		}
		series = append(series, event.Series...)
		if err := storeEvent(tx, attempt, process, event); err != nil {
			return err
		}
	}
	return tx.AppendMetrics(attempt.RunID, attempt.Number, series)
}

func storeEvent(tx *store.Tx, attempt *store.Attempt, process *store.Process, event wire.Event) error {
	switch {
	case event.Sweep != nil:
		return tx.SaveSweep(attempt.RunID, attempt.Number, *event.Sweep)
	case event.Row != nil:
		return tx.AppendSweepRow(attempt.RunID, attempt.Number, *event.Row)
	case event.Check != nil:
		return storeCheck(tx, attempt.RunID, *event.Check)
	case event.Cause != nil && process.Reported == nil:
		process.Reported = event.Cause
		return tx.SaveProcess(process)
	}
	return nil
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
