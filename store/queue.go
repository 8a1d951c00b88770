package store

import "ringside/spec"

// QueuedRun is the little that ordering the queue needs of each run.
type QueuedRun struct {
	ID   int64
	Held bool
}

// QueuedRuns lists the queued runs that a filter's tags and search find, oldest first.
func (r Reader) QueuedRuns(f RunFilter) (runs []QueuedRun, err error) {
	var run QueuedRun
	query := r.filtered(RunFilter{States: []spec.State{spec.Queued}, Tags: f.Tags, Search: f.Search}).Select("id, held_by IS NOT NULL").Order("id")
	err = each(query, []any{&run.ID, &run.Held}, func() error {
		runs = append(runs, run)
		return nil
	})
	return runs, err
}

// GatedShape is what placing a gated run would depend on.
type GatedShape struct {
	ID int64
	// Like is the run itself, or another of its stage that differs only in its parameters.
	Like *Run
}

// GatedShapes is [Reader.GatedRuns] for a whole stage. It reads only one of the runs that have no frame, and so have never been updated.
func (r Reader) GatedShapes(stageID int64) ([]GatedShape, error) {
	var shapes []GatedShape
	var updated []bool
	var id int64
	var isUpdated bool
	query := r.db.Raw(`SELECT id, seq > 0 FROM runs JOIN counters ON stream = id
		WHERE stage_id = ? AND gated AND held_by IS NULL ORDER BY priority DESC, id`, stageID)
	err := each(query, []any{&id, &isUpdated}, func() error {
		shapes = append(shapes, GatedShape{ID: id})
		updated = append(updated, isUpdated)
		return nil
	})
	if err != nil {
		return nil, err
	}
	var usual *Run
	for i := range shapes {
		if !updated[i] && usual != nil {
			shapes[i].Like = usual
			continue
		}
		shapes[i].Like, err = r.Run(shapes[i].ID)
		if err != nil {
			return nil, err
		}
		if !updated[i] {
			usual = shapes[i].Like
		}
	}
	return shapes, nil
}
