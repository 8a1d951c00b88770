package store

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

// Attempt is one placement of a run.
type Attempt struct {
	ID     string
	RunID  int64
	Number int
	// The attempt has Ports ports, from MasterPort on.
	MasterPort, Ports int
	Held              bool // no process may start until every allocation is ready
	Deadline          *Time
	// SignalledAt is when its nodes were told to send the spec's signal, ahead of the deadline.
	SignalledAt *Time
	// Outcome is empty until the attempt is told to stop. Then it is the state
	// that the run is heading for, and Reason says why.
	Outcome spec.State
	Reason  string
	Forced  bool // its ranks get no grace
	// Fault is the first fault that was not a process's own, such as a lost node.
	Fault                         *spec.Cause `gorm:"column:finding;serializer:json"`
	FoundAt                       *Time
	Cause                         *spec.Cause `gorm:"serializer:json"` // why it failed, once it has ended
	PlacedAt                      Time
	RunningAt, StoppedAt, EndedAt *Time
	// Unpublished says that it has changed since its run's last frame. The store sets it.
	Unpublished bool
	// DoneAt is when its last node was done. It is set only if the attempt then had to await its verdict.
	DoneAt *Time
	Asks   Asks `gorm:"serializer:json"`
	// Layout is large, so it is written with the attempt and read only by [Reader.Layout].
	Layout *wire.Layout `gorm:"serializer:json"`
}

// AwaitsVerdict reports whether no node works on the attempt any more, and it has yet to be judged.
func (a *Attempt) AwaitsVerdict() bool { return a.DoneAt != nil && a.EndedAt == nil }

func (a *Attempt) describe() spec.Attempt {
	return spec.Attempt{Number: a.Number, StartedAt: a.PlacedAt.Time(), EndedAt: optionalTime(a.EndedAt), Deadline: optionalTime(a.Deadline),
		Reason: a.Reason, Cause: a.Cause.WithOrigin()}
}

// Attempt reads one attempt.
func (r Reader) Attempt(id string) (*Attempt, error) {
	return r.attempt(fmt.Sprintf("attempt %.60q", id), "id = ?", oneLine(id))
}

// attempt reads all but the layout. It is the most frequent read of all, so it does without gorm's reflection.
func (r Reader) attempt(what, condition string, args ...any) (*Attempt, error) {
	var a Attempt
	var fault, cause, asks []byte
	err := r.db.Raw(`SELECT id, run_id, number, master_port, ports, held, deadline, signalled_at, outcome, reason, forced, finding, found_at, cause,
		placed_at, running_at, stopped_at, ended_at, unpublished, done_at, asks FROM attempts WHERE `+condition, args...).Row().
		Scan(&a.ID, &a.RunID, &a.Number, &a.MasterPort, &a.Ports, &a.Held, &a.Deadline, &a.SignalledAt,
			(*string)(&a.Outcome), &a.Reason, &a.Forced, &fault, &a.FoundAt, &cause,
			(*int64)(&a.PlacedAt), &a.RunningAt, &a.StoppedAt, &a.EndedAt, &a.Unpublished, &a.DoneAt, &asks)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("%s %w", what, ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	return &a, errors.Join(decode(fault, &a.Fault), decode(cause, &a.Cause), decode(asks, &a.Asks))
}

// Layout reads the layout of a command's attempt.
func (r Reader) Layout(attemptID string) (*wire.Layout, error) {
	attempt, err := one[Attempt](r.db.Select("layout").Where("id = ?", attemptID), "attempt %.60q", attemptID)
	if err != nil {
		return nil, err
	}
	return attempt.Layout, nil
}

// ErrAttemptEnded is the error for adding to an attempt that has ended.
var ErrAttemptEnded = errors.New("the attempt has ended")

// LiveAttempt reads an attempt that may still publish results.
func (r Reader) LiveAttempt(id string) (*Attempt, error) {
	attempt, err := r.Attempt(id)
	if err != nil {
		return nil, err
	}
	if attempt.EndedAt != nil {
		return nil, ErrAttemptEnded
	}
	return attempt, nil
}

// CurrentAttempt reads the latest attempt of a run.
func (r Reader) CurrentAttempt(run *Run) (*Attempt, error) { return r.AttemptOf(run.ID, run.Attempt) }

// AttemptOf reads a run's attempt by its number.
func (r Reader) AttemptOf(runID int64, number int) (*Attempt, error) {
	return r.attempt(fmt.Sprintf("attempt %d of run %d", number, runID), "run_id = ? AND number = ?", runID, number)
}

// RunKey names a run that has been placed. Unlike its id, the name is unique across databases.
func (r Reader) RunKey(runID int64) (string, error) {
	first, err := r.AttemptOf(runID, 1)
	if err != nil {
		return "", err
	}
	return first.RunKey(), nil
}

// RunKey is that of the run whose first attempt this is.
func (a *Attempt) RunKey() string { return strings.Replace(a.ID, "-1-", "-", 1) }

// HasAttempt reports whether a run's attempt of that number has been placed.
func (r Reader) HasAttempt(runID int64, number int) (bool, error) {
	return exists(r.db.Model(&Attempt{}).Where("run_id = ? AND number = ?", runID, number))
}

// AddAttempt stores an attempt and takes its allocations' slots. It fails if any
// of those is held.
func (tx *Tx) AddAttempt(attempt *Attempt, allocations []Allocation, processes []Process) error {
	var slots []Slot
	for _, allocation := range allocations {
		for _, slot := range allocation.Slots {
			slots = append(slots, Slot{Node: allocation.Node, Slot: slot, AttemptID: attempt.ID, RunID: attempt.RunID})
		}
	}
	attempt.Unpublished = true
	if err := tx.db.Create(attempt).Error; err != nil {
		return err
	}
	if err := insert(tx, allocations); err != nil {
		return err
	}
	if err := insert(tx, processes); err != nil {
		return err
	}
	if err := insert(tx, slots); err != nil {
		return fmt.Errorf("take slots: %w", err)
	}
	nodes := make([]string, len(allocations))
	for i, allocation := range allocations {
		nodes[i] = allocation.Node
		tx.Wake(AssignmentTopic(allocation.Node))
	}
	return tx.publishNodes(nodes...)
}

// SaveAttempt stores a change to an attempt, and tells the nodes that work on it.
func (tx *Tx) SaveAttempt(attempt *Attempt) error {
	attempt.Reason = oneLine(attempt.Reason)
	attempt.Unpublished = true
	if err := tx.db.Select("unpublished", "held", "signalled_at", "forced", "outcome", "reason", "finding", "found_at", "cause", "stopped_at", "ended_at").Updates(attempt).Error; err != nil {
		return err
	}
	if attempt.EndedAt != nil {
		tx.Wake(RendezvousTopic(attempt.ID))
		tx.Wake(ExecSessionTopic(attempt.ID))
		return tx.db.Exec("DELETE FROM rendezvous WHERE attempt_id = ?", attempt.ID).Error
	}
	return tx.wakeActiveNodes(attempt.ID)
}

// SetRunning records that all of an attempt's ranks have started.
func (tx *Tx) SetRunning(attempt *Attempt) error {
	attempt.RunningAt = &tx.Now
	return tx.db.Select("running_at").Updates(attempt).Error
}

// SetDone records that an attempt awaits its verdict, and wakes the leader to judge it.
func (tx *Tx) SetDone(attempt *Attempt) error {
	attempt.DoneAt = &tx.Now
	tx.Wake(LifecycleTopic)
	return tx.db.Select("done_at").Updates(attempt).Error
}

// UnjudgedAttempts lists the ID, RunID and DoneAt of those that await their verdict.
func (r Reader) UnjudgedAttempts() ([]Attempt, error) {
	return all[Attempt](r.db.Select("id, run_id, done_at").Where("done_at IS NOT NULL AND ended_at IS NULL"))
}

// SaveDeadline is [Tx.SaveAttempt] for an attempt whose deadline has changed too.
func (tx *Tx) SaveDeadline(attempt *Attempt) error {
	if err := tx.db.Exec("UPDATE attempts SET deadline = ? WHERE id = ?", attempt.Deadline, attempt.ID).Error; err != nil {
		return err
	}
	return tx.SaveAttempt(attempt)
}
