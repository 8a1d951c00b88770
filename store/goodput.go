package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/verdict/goodput"
	"ringside/wire"
)

// maxHangs bounds the moments of hangs that an attempt keeps. The latest stay.
const maxHangs = 256

// AddStepTimes adds to what is known of when a live attempt's steps ended. The times are by the server's clock. It makes no frame.
func (tx *Tx) AddStepTimes(attemptID string, reported []wire.StepEnds, saves []wire.Save) error {
	if len(reported)+len(saves) == 0 {
		return nil
	}
	steps, err := tx.steps(attemptID)
	if err != nil {
		return err
	}
	changed := len(saves) > 0
	for _, ends := range reported {
		if steps.Add(ends) {
			changed = true
		}
	}
	if !changed {
		return nil
	}
	for _, save := range saves {
		steps.AddSave(save)
	}
	data, err := wire.Pack(steps)
	if err != nil {
		return err
	}
	return tx.db.Exec("INSERT INTO step_times (attempt_id, data) VALUES (?, ?) ON CONFLICT (attempt_id) DO UPDATE SET data = excluded.data",
		attemptID, bytesValue(data)).Error
}

func (r Reader) steps(attemptID string) (goodput.Steps, error) {
	var data []byte
	err := r.db.Raw("SELECT data FROM step_times WHERE attempt_id = ?", attemptID).Row().Scan(&data)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return goodput.Steps{}, err
	}
	return unpackSteps(data), nil
}

// ReportedSteps is how many steps an attempt has reported, by the source with the most.
func (r Reader) ReportedSteps(attemptID string) (most int64, err error) {
	steps, err := r.steps(attemptID)
	for _, track := range steps.Tracks {
		most = max(most, track.Reports)
	}
	return most, err
}

// TrainedOnTo is [goodput.Steps.TrainedOnTo] from the time of an attempt's signal. It is 0 if there was none.
func (r Reader) TrainedOnTo(attempt *Attempt) (int64, error) {
	if attempt.SignalledAt == nil {
		return 0, nil
	}
	steps, err := r.steps(attempt.ID)
	return steps.TrainedOnTo(attempt.SignalledAt.Moment()), err
}

// unpackSteps takes data that cannot be read for no steps, since that must not keep an attempt from ending.
func unpackSteps(data []byte) goodput.Steps {
	var steps goodput.Steps
	if len(data) == 0 || wire.Unpack(data, &steps) != nil {
		return goodput.Steps{}
	}
	return steps
}

// NoteHang records a moment at which an attempt's ranks hung.
func (tx *Tx) NoteHang(attemptID string, at Time) error {
	var text []byte
	if err := tx.db.Raw("SELECT hangs FROM attempts WHERE id = ?", attemptID).Row().Scan(&text); err != nil {
		return err
	}
	var hangs []wire.Moment
	if err := decode(text, &hangs); err != nil {
		return err
	}
	hangs = append(hangs[max(len(hangs)+1-maxHangs, 0):], at.Moment())
	return tx.db.Exec("UPDATE attempts SET hangs = ? WHERE id = ?", encode(&hangs), attemptID).Error
}

// Timeline judges what each of a run's attempts has spent its time on. It reads one small row for each, and no series.
func (r Reader) Timeline(run *Run, now Time) (spec.Timeline, error) {
	known := goodput.Run{Ended: run.State.Ended(), Now: now.Moment()}
	if !run.hasAttempts() {
		return goodput.Judge(known), nil
	}
	var number int
	var placed, stopped, ended int64
	var cause, fault, hangs, steps sql.RawBytes
	query := r.db.Raw(`SELECT number, placed_at, COALESCE(stopped_at, 0), COALESCE(ended_at, 0), cause, finding, hangs, data
		FROM attempts LEFT JOIN step_times ON attempt_id = id WHERE run_id = ? ORDER BY number`, run.ID)
	err := each(query, []any{&number, &placed, &stopped, &ended, &cause, &fault, &hangs, &steps}, func() error {
		attempt := goodput.Attempt{Number: number, Steps: unpackSteps(steps),
			Placed: Time(placed).Moment(), Stopped: Time(stopped).Moment(), Ended: Time(ended).Moment()}
		var found *spec.Cause
		if err := errors.Join(decode(cause, &attempt.Cause), decode(fault, &found), decode(hangs, &attempt.Hangs)); err != nil {
			return fmt.Errorf("read attempt %d: %w", number, err)
		}
		if ended == 0 {
			attempt.Cause = cmp.Or(found, attempt.Cause)
		}
		known.Attempts = append(known.Attempts, attempt)
		return nil
	})
	if err != nil {
		return spec.Timeline{}, err
	}
	return goodput.Judge(known), nil
}
