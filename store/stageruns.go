package store

import (
	"encoding/json"
	"slices"

	"ringside/spec"
)

// ReserveRunIDs takes count consecutive ids, and returns the first.
func (tx *Tx) ReserveRunIDs(count int) (int64, error) {
	// No other write can draw an id between nextval and setval, since writes run one at a time.
	reserve := "SELECT setval(pg_get_serial_sequence('runs', 'id'), nextval(pg_get_serial_sequence('runs', 'id')) + ? - 1)"
	if isSQLite(tx.db) {
		err := tx.db.Exec("INSERT INTO sqlite_sequence (name, seq) SELECT 'runs', 0 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'runs')").Error
		if err != nil {
			return 0, err
		}
		reserve = "UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'runs' RETURNING seq"
	}
	var last int64
	err := tx.db.Raw(reserve, count).Row().Scan(&last)
	return last - int64(count) + 1, err
}

// AddStageRuns stores the next of a stage's runs, which are gated and have their ids. Only with publish do they get frames.
func (tx *Tx) AddStageRuns(stage *Stage, runs []*Run, publish bool) error {
	var rows, counters [][]any
	for _, run := range runs {
		rows = append(rows, []any{
			run.ID, run.Name, string(run.Kind), run.UserName, run.Priority, string(run.State), run.Reason, 0, "", int64(run.CreatedAt), false,
			encode(&run.Spec), stage.GroupID, stage.ID, encode(&run.Parameters), true, encode(run.HeldBy),
		})
		counters = append(counters, []any{run.ID, 0})
	}
	const into = "runs (id, name, kind, user_name, priority, state, reason, attempt, device, created_at, imported, spec, group_id, stage_id, parameters, gated, held_by)"
	if _, err := tx.insertRows(into, rows, ""); err != nil {
		return err
	}
	if _, err := tx.insertRows("counters (stream, seq)", counters, ""); err != nil {
		return err
	}
	if err := tx.addInputs(runs...); err != nil {
		return err
	}
	if err := tx.addTags(runs...); err != nil {
		return err
	}
	if err := tx.countStored(stage, len(runs)); err != nil {
		return err
	}
	if stage.GroupID == nil {
		tx.about("/runs/" + FormatID(stage.ID))
	}
	if !publish {
		return nil
	}
	for _, run := range runs {
		if err := tx.publishRun(run); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) countStored(stage *Stage, runs int) error {
	isFirstPart := stage.Unstored == stage.Size
	stage.Unstored -= runs
	if isFirstPart || stage.Unstored == 0 {
		tx.Wake(QueueTopic)
	}
	if stage.Unstored > 0 {
		return tx.db.Exec("UPDATE stages SET unstored = ? WHERE id = ?", stage.Unstored, stage.ID).Error
	}
	return tx.db.Exec("UPDATE stages SET unstored = 0, template = NULL WHERE id = ?", stage.ID).Error
}

// SetRequestKey gives a run the idempotency key that it was submitted with, and notes the spec that came with it.
func (tx *Tx) SetRequestKey(runID int64, key string, submitted *spec.Spec) error {
	return tx.db.Exec("UPDATE runs SET request_key = ?, request_digest = ? WHERE id = ?", key, digestOfSpec(submitted), runID).Error
}

// GatedRuns lists up to limit of a stage's gated runs that are not held, in the order in which they should start.
func (r Reader) GatedRuns(stageID int64, limit int) ([]int64, error) {
	query := r.db.Raw("SELECT id FROM runs WHERE stage_id = ? AND gated AND held_by IS NULL ORDER BY priority DESC, id LIMIT ?", stageID, limit)
	return scanColumn[int64](query)
}

// CountPlacedInStage counts the runs of a stage that are starting, running or stopping.
func (r Reader) CountPlacedInStage(stage *Stage) (count int, err error) {
	err = r.db.Raw("SELECT COUNT(*) FROM runs WHERE state IN ? AND id >= ? AND id < ?",
		placedStates, stage.ID, stage.End()).Row().Scan(&count)
	return count, err
}

// UnfinishedRunsBetween lists, in order, the runs with ids from one up to another that have not ended.
func (r Reader) UnfinishedRunsBetween(from, before int64) ([]Run, error) {
	return all[Run](r.db.Where("id >= ? AND id < ? AND ended_at IS NULL", from, before).Order("id"))
}

// CancelGatedRuns ends many gated runs at once. Each gets its last frame in its own stream, and none in the cluster's.
func (tx *Tx) CancelGatedRuns(runs []*Run, reason string) error {
	for batch := range slices.Chunk(runs, batchRows) {
		ids := make([]int64, len(batch))
		for i, run := range batch {
			ids[i] = run.ID
			run.State = spec.Cancelled
			run.Reason = reason
			run.EndedAt = &tx.Now
			run.Gated = false
		}
		if err := tx.db.Exec("UPDATE runs SET state = ?, reason = ?, ended_at = ?, gated = FALSE WHERE id IN ?", spec.Cancelled, reason, tx.Now, ids).Error; err != nil {
			return err
		}
		if err := tx.publishToOwnStreams(batch, ids); err != nil {
			return err
		}
	}
	return nil
}

// publishToOwnStreams adds a whole frame to the stream of each of some runs that were never placed.
func (tx *Tx) publishToOwnStreams(runs []*Run, ids []int64) error {
	cursors := map[int64]int64{}
	var stream, cursor int64
	query := tx.db.Raw("UPDATE counters SET seq = seq + 1 WHERE stream IN ? RETURNING stream, seq", ids)
	err := each(query, []any{&stream, &cursor}, func() error {
		cursors[stream] = cursor
		return nil
	})
	if err != nil {
		return err
	}
	var frames [][]any
	for _, run := range runs {
		whole, err := tx.withRanks(run)
		if err != nil {
			return err
		}
		data, err := json.Marshal(whole)
		if err != nil {
			return err
		}
		frames = append(frames, []any{run.ID, cursors[run.ID], string(spec.FrameRun), run.ID, "", string(data)})
		tx.Wake(StreamTopic(run.ID))
	}
	if _, err := tx.insertRows("frames (stream, seq, type, run_id, node, data)", frames, ""); err != nil {
		return err
	}
	return tx.db.Exec("DELETE FROM published_runs WHERE run_id IN ?", ids).Error
}
