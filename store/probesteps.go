package store

import (
	"database/sql"
	"errors"
	"math"

	"ringside/spec"
	"ringside/wire"
)

// Each Python process counts its steps from 1. So that none of them replaces another's, the probe's series go on from
// their last step whenever their points come from another process: after a restart, in a second script, or in a later attempt.
// The series of the whole run are renumbered as they are stored, and a rank's own, which are stored unread, as they are read.

// stepCounter names a process that counts steps.
type stepCounter struct {
	attempt int
	id      int64
}

// offsetAfter is what must be added to a process's steps for the one called first to come after last.
func offsetAfter(last, first int64) int64 {
	const largest = 1 << 52 // Made-up steps must not add up to an overflow.
	return min(max(last-first+1, 0), largest)
}

func stepRange(list []spec.Series) (first, last int64) {
	first = math.MaxInt64
	for _, s := range list {
		for _, point := range s.Points {
			first = min(first, point.Step)
			last = max(last, point.Step)
		}
	}
	return first, last
}

func shiftSteps(list []spec.Series, offset int64) {
	for _, s := range list {
		for i := range s.Points {
			s.Points[i].Step += offset
		}
	}
}

// extendRenumbered stores the probe's points for the whole run. The attempt's series remember the latest counter and its offset.
func (tx *Tx) extendRenumbered(runID int64, counter stepCounter, list []spec.Series) error {
	var offset int64
	err := tx.db.Raw("SELECT step_offset FROM series WHERE run_id = ? AND attempt = ? AND probe AND step_counter = ? LIMIT 1",
		runID, counter.attempt, counter.id).Row().Scan(&offset)
	if err == nil {
		shiftSteps(list, offset)
		return tx.extendProbeSeries(runID, counter.attempt, list)
	}
	if !errors.Is(err, sql.ErrNoRows) {
		return err
	}

	var last int64
	err = tx.db.Raw(`SELECT COALESCE(MAX(max_step), -1) FROM series_blocks WHERE id IN
		(SELECT (SELECT MAX(id) FROM series_blocks WHERE series_id = series.id) FROM series WHERE run_id = ? AND probe)`, runID).Row().Scan(&last)
	if err != nil {
		return err
	}
	first, _ := stepRange(list)
	offset = offsetAfter(last, first)
	shiftSteps(list, offset)
	if err := tx.extendProbeSeries(runID, counter.attempt, list); err != nil {
		return err
	}
	return tx.db.Exec("UPDATE series SET step_counter = ?, step_offset = ? WHERE run_id = ? AND attempt = ? AND probe",
		counter.id, offset, runID, counter.attempt).Error
}

func (tx *Tx) extendProbeSeries(runID int64, attempt int, list []spec.Series) error {
	w := seriesWrite{tx: tx, runID: runID, attempt: attempt, probe: true, onlyBeyondLast: true}
	for _, s := range list {
		w.add(s.Name, nil, wire.Origin{}, s.Points)
	}
	return w.commit()
}

// rankSteps renumbers one rank's values, which it must be given in the order in which they were stored.
type rankSteps struct {
	counter      stepCounter
	seen         map[stepCounter]bool
	offset, last int64
}

func (r *rankSteps) renumber(counter stepCounter, list []spec.Series) {
	first, last := stepRange(list)
	if r.seen == nil {
		r.seen = map[stepCounter]bool{}
	}
	if !r.seen[counter] {
		r.seen[counter] = true
		first = 1 // A process's first step is not timed, but it counts.
	}
	if counter != r.counter {
		r.counter = counter
		r.offset = offsetAfter(r.last, first)
	}
	shiftSteps(list, r.offset)
	r.last = max(r.last, last+r.offset)
}
