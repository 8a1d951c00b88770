package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"ringside/formats/runlog"
	"ringside/store"
	"ringside/wire"
)

// gather reads what an attempt's ranks left. It fails with errStale unless the attempt is ready for its verdict.
func (m *Manager) gather(ctx context.Context, attemptID string) (*judgement, error) {
	j := &judgement{manager: m}
	var offsets []wire.StreamProgress
	var logs int
	err := m.Store.View(ctx, func(r store.Reader) (err error) {
		j.attempt, err = r.Attempt(attemptID)
		if err != nil {
			return err
		}
		if !j.attempt.AwaitsVerdict() {
			return errStale
		}
		j.run, err = r.Run(j.attempt.RunID)
		if err != nil {
			return err
		}
		j.ranks, err = r.Ranks(attemptID)
		if err != nil {
			return err
		}
		logs, err = j.gatherTasks(r)
		if err != nil {
			return err
		}
		j.allocations, err = r.Allocations(attemptID)
		if err != nil {
			return err
		}
		if j.run.Spec.Probed() {
			j.summaries, err = r.Summaries(attemptID, m.Clock.Now())
			if err != nil {
				return err
			}
		}
		j.trainedOnTo, err = r.TrainedOnTo(j.attempt)
		if err != nil {
			return err
		}
		offsets, err = r.StreamOffsets(attemptID)
		return err
	})
	if err != nil {
		return nil, err
	}
	j.basis = basisOf(j.attempt)
	j.readings, err = decodeReadings(offsets, logs)
	if err != nil {
		return nil, err
	}
	if len(j.run.Spec.CheckedSeries()) > 0 {
		j.records = slices.DeleteFunc(offsets, func(o wire.StreamProgress) bool { return o.Stream == wire.StreamLog || len(o.Reading) == 0 })
	}
	return j, nil
}

// decodeReadings returns what ingest has read of each rank's log, or nil for a rank that printed nothing.
func decodeReadings(offsets []wire.StreamProgress, ranks int) ([]*runlog.Reading, error) {
	readings := make([]*runlog.Reading, ranks)
	for _, offset := range offsets {
		if offset.Stream != wire.StreamLog || offset.Process >= ranks || len(offset.Reading) == 0 {
			continue
		}
		reading := &runlog.Reading{}
		if err := json.Unmarshal(offset.Reading, reading); err != nil {
			return nil, fmt.Errorf("load what was read of rank %d's log: %w", offset.Process, err)
		}
		readings[offset.Process] = reading
	}
	return readings, nil
}
