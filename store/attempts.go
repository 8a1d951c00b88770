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
	return spec.Attempt{Number: a.Number, StartedAt: a.PlacedAt.Time(), EndedAt: optionalTime(a.EndedAt), Reason: a.Reason, Cause: a.Cause.WithOrigin()}
}

// AllocationState is how far a node is with its part of an attempt.
type AllocationState string

// A lost allocation no longer holds its attempt up, but keeps its slots until its
// worker is back and reports it done.
const (
	AllocationActive AllocationState = "active"
	AllocationLost   AllocationState = "lost"
	AllocationDone   AllocationState = "done"
)

// Allocation is one node's part of an attempt.
type Allocation struct {
	AttemptID string `gorm:"primaryKey"`
	Node      string `gorm:"primaryKey"`
	Place     int    // the node's index in the attempt
	Slots     []int  `gorm:"serializer:json"`
	Ready     bool
	State     AllocationState
	// Kept says that the node had sent all the files of its work folders before the next attempt was placed.
	Kept  bool
	Quiet bool            // as its worker last said
	Clues *wire.Clues     `gorm:"serializer:json"`
	Held  *spec.HeldFiles `gorm:"serializer:json"`
}

// TableName is the name that the first release gave the table.
func (Allocation) TableName() string { return "shares" }

// Attempt reads one attempt.
func (r Reader) Attempt(id string) (*Attempt, error) {
	return r.attempt(fmt.Sprintf("attempt %.60q", id), "id = ?", oneLine(id))
}

// attempt reads all but the layout. It is the most frequent read of all, so it does without gorm's reflection.
func (r Reader) attempt(what, condition string, args ...any) (*Attempt, error) {
	var a Attempt
	var fault, cause, asks []byte
	err := r.db.Raw(`SELECT id, run_id, number, master_port, ports, held, deadline, outcome, reason, forced, finding, found_at, cause,
		placed_at, running_at, stopped_at, ended_at, unpublished, done_at, asks FROM attempts WHERE `+condition, args...).Row().
		Scan(&a.ID, &a.RunID, &a.Number, &a.MasterPort, &a.Ports, &a.Held, &a.Deadline, (*string)(&a.Outcome), &a.Reason, &a.Forced, &fault, &a.FoundAt, &cause,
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

// OpenAllocations lists the allocations that a node has yet to report done, oldest first.
func (r Reader) OpenAllocations(node string) ([]Allocation, error) {
	list := []Allocation{}
	row := Allocation{Node: node}
	var slots, clues, held sql.RawBytes
	query := r.db.Raw(`SELECT attempt_id, place, slots, ready, state, kept, quiet, clues, shares.held FROM shares JOIN attempts ON attempts.id = attempt_id
		WHERE node = ? AND state IN (?, ?) ORDER BY placed_at, attempt_id`, node, AllocationActive, AllocationLost)
	err := each(query, []any{&row.AttemptID, &row.Place, &slots, &row.Ready, (*string)(&row.State), &row.Kept, &row.Quiet, &clues, &held}, func() error {
		list = append(list, row)
		last := &list[len(list)-1]
		return errors.Join(decode(slots, &last.Slots), decode(clues, &last.Clues), decode(held, &last.Held))
	})
	return list, err
}

// Allocations lists an attempt's allocations by their place.
func (r Reader) Allocations(attemptID string) ([]Allocation, error) {
	return all[Allocation](r.db.Where("attempt_id = ?", attemptID).Order("place"))
}

// EarlierPlaces lists the Node and Place of each allocation of a run, those of the latest attempt first.
func (r Reader) EarlierPlaces(runID int64) ([]Allocation, error) {
	return all[Allocation](r.db.Select("node, place").Joins("JOIN attempts ON id = attempt_id").Where("run_id = ?", runID).Order("number DESC"))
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

// WakeLostAllocations tells the nodes that were given up on with one of a run's attempts.
func (tx *Tx) WakeLostAllocations(runID int64) error {
	var nodes []string
	err := tx.db.Model(&Allocation{}).Where("state = ? AND attempt_id IN (SELECT id FROM attempts WHERE run_id = ?)", AllocationLost, runID).Pluck("node", &nodes).Error
	for _, node := range nodes {
		tx.Wake(AssignmentTopic(node))
	}
	return err
}

// SaveAllocationNotes stores what a worker has said of an allocation besides its processes: Quiet, Clues and Held.
func (tx *Tx) SaveAllocationNotes(allocation Allocation) error {
	return tx.db.Select("quiet", "clues", "held").Updates(&allocation).Error
}

// Allocation reads one node's part of an attempt.
func (r Reader) Allocation(attemptID, node string) (*Allocation, error) {
	return one[Allocation](r.db.Where("attempt_id = ? AND node = ?", attemptID, oneLine(node)), "an allocation of the attempt on %.60q", node)
}

// AttemptNodes lists an attempt's nodes by name, without their held slots.
func (r Reader) AttemptNodes(attemptID string) ([]Node, error) {
	return all[Node](r.db.Where("name IN (SELECT node FROM shares WHERE attempt_id = ?)", attemptID).Order("name"))
}

// ConnectedSince reports whether all of an attempt's nodes are connected, and when the last of them connected.
func (r Reader) ConnectedSince(attemptID string) (since Time, connected bool, err error) {
	var away int
	err = r.db.Raw(`SELECT COALESCE(MAX(connected_at), 0), COUNT(*) FILTER (WHERE NOT connected)
		FROM shares JOIN nodes ON name = node WHERE attempt_id = ?`, attemptID).Row().Scan(&since, &away)
	return since, away == 0, err
}

// HasWorkerBefore reports whether any node of an attempt speaks a revision of the protocol before the given one.
func (r Reader) HasWorkerBefore(attemptID string, revision int) (bool, error) {
	return exists(r.db.Table("shares").Joins("JOIN nodes ON name = node").Where("attempt_id = ? AND revision < ?", attemptID, revision))
}

// HasTalkingAllocation reports whether any worker of at least the given revision has yet to say that its allocation's running ranks are quiet.
func (r Reader) HasTalkingAllocation(attemptID string, revision int) (bool, error) {
	return exists(r.db.Table("shares").Joins("JOIN nodes ON name = node").
		Where("attempt_id = ? AND state = ? AND NOT quiet AND revision >= ?", attemptID, AllocationActive, revision).
		Where("EXISTS (SELECT 1 FROM processes WHERE attempt_id = shares.attempt_id AND node = shares.node AND state = ? AND guest IS NULL)", spec.RankRunning))
}

// HasUnreadyAllocation reports whether any active allocation of an attempt is not yet ready.
func (r Reader) HasUnreadyAllocation(attemptID string) (bool, error) {
	return exists(r.db.Model(&Allocation{}).Where("attempt_id = ? AND state = ? AND ready = ?", attemptID, AllocationActive, false))
}

// HasAllocation reports whether any allocation of an attempt is in the given state.
func (r Reader) HasAllocation(attemptID string, state AllocationState) (bool, error) {
	return exists(r.db.Model(&Allocation{}).Where("attempt_id = ? AND state = ?", attemptID, state))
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
	if err := tx.db.Select("unpublished", "held", "forced", "outcome", "reason", "finding", "found_at", "cause", "stopped_at", "ended_at").Updates(attempt).Error; err != nil {
		return err
	}
	if attempt.EndedAt != nil {
		tx.Wake(RendezvousTopic(attempt.ID))
		tx.Wake(ExecSessionTopic(attempt.ID))
		return tx.db.Exec("DELETE FROM rendezvous WHERE attempt_id = ?", attempt.ID).Error
	}
	return tx.wakeActiveNodes(attempt.ID)
}

func (tx *Tx) wakeActiveNodes(attemptID string) error {
	var nodes []string
	err := tx.db.Model(&Allocation{}).Where("attempt_id = ? AND state = ?", attemptID, AllocationActive).Pluck("node", &nodes).Error
	for _, node := range nodes {
		tx.Wake(AssignmentTopic(node))
	}
	return err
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

// SetAllocationReady records that an allocation has all that it needs to start.
func (tx *Tx) SetAllocationReady(allocation Allocation) error {
	return tx.db.Model(&allocation).Update("ready", true).Error
}

// SetAllocationState moves an allocation on. An allocation that is done gives its slots back.
func (tx *Tx) SetAllocationState(allocation Allocation, state AllocationState) error {
	tx.Wake(ExecSessionTopic(allocation.AttemptID))
	if err := tx.db.Model(&allocation).Update("state", state).Error; err != nil {
		return err
	}
	if state != AllocationDone {
		return nil
	}
	if err := tx.db.Where("node = ? AND attempt_id = ?", allocation.Node, allocation.AttemptID).Delete(&Slot{}).Error; err != nil {
		return err
	}
	tx.Wake(AssignmentTopic(allocation.Node))
	tx.Wake(QueueTopic)
	return tx.publishNodes(allocation.Node)
}
