package store

import (
	"errors"
	"fmt"

	"ringside/spec"
	"ringside/wire"
)

// Attempt is one placement of a run.
type Attempt struct {
	ID         string
	RunID      int64
	Number     int
	MasterAddr string
	MasterPort int
	Deadline   *Time
	// Outcome is empty until the attempt is told to stop. Then it is the state
	// that the run is heading for, and Reason says why.
	Outcome spec.State
	Reason  string
	// Finding is the first fault that was not a process's own, such as a lost node.
	Finding  *spec.Cause `gorm:"serializer:json"`
	FoundAt  *Time
	PlacedAt Time
	EndedAt  *Time
}

// ShareState is how far a node is with its part of an attempt.
type ShareState string

// A lost share no longer holds its attempt up, but keeps its slots until its
// worker is back and reports it done.
const (
	ShareActive ShareState = "active"
	ShareLost   ShareState = "lost"
	ShareDone   ShareState = "done"
)

// Share is one node's part of an attempt.
type Share struct {
	AttemptID string `gorm:"primaryKey"`
	Node      string `gorm:"primaryKey"`
	Place     int    // the node's index in the attempt
	State     ShareState
}

// Process is one program of an attempt.
type Process struct {
	AttemptID string `gorm:"primaryKey"`
	Number    int    `gorm:"primaryKey;autoIncrement:false"`
	Node      string
	Rank      int
	LocalRank int
	Slots     []int `gorm:"serializer:json"`
	Critical  bool  // its failure ends the attempt
	State     string
	PID       int         `gorm:"column:pid"`
	Exit      *wire.Exit  `gorm:"serializer:json"`
	Reported  *spec.Cause `gorm:"serializer:json"` // what the process itself said went wrong
}

func (p *Process) describe() spec.Rank {
	rank := spec.Rank{Rank: p.Rank, Node: p.Node, LocalRank: p.LocalRank, Slots: orEmpty(p.Slots), State: p.State, PID: p.PID}
	if p.Exit != nil {
		rank.ExitCode, rank.Signal = &p.Exit.Code, p.Exit.Signal
	}
	return rank
}

// Attempt reads one attempt.
func (r Reader) Attempt(id string) (*Attempt, error) {
	return one[Attempt](r.db.Where("id = ?", oneLine(id)), "attempt %.60q", id)
}

// ErrAttemptEnded is the error for adding to an attempt that has ended.
var ErrAttemptEnded = errors.New("the attempt has ended")

// LiveAttempt reads an attempt that may still publish results.
func (r Reader) LiveAttempt(id string) (*Attempt, error) {
	attempt, err := r.Attempt(id)
	if err == nil && attempt.EndedAt != nil {
		return nil, ErrAttemptEnded
	}
	return attempt, err
}

// CurrentAttempt reads the latest attempt of a run.
func (r Reader) CurrentAttempt(run *Run) (*Attempt, error) {
	return one[Attempt](r.db.Where("run_id = ? AND number = ?", run.ID, run.Attempt), "attempt %d of run %d", run.Attempt, run.ID)
}

// LiveAttempts lists the attempts that have not ended.
func (r Reader) LiveAttempts() ([]Attempt, error) {
	return all[Attempt](r.db.Where("ended_at IS NULL"))
}

// OpenShares lists the shares that a node has yet to report done, oldest first.
func (r Reader) OpenShares(node string) ([]Share, error) {
	return all[Share](r.db.Select("shares.*").Joins("JOIN attempts ON attempts.id = shares.attempt_id").
		Where("node = ? AND state IN ?", node, []ShareState{ShareActive, ShareLost}).Order("placed_at, attempt_id"))
}

// Share reads one node's part of an attempt.
func (r Reader) Share(attemptID, node string) (*Share, error) {
	return one[Share](r.db.Where("attempt_id = ? AND node = ?", attemptID, oneLine(node)), "a share of the attempt on %.60q", node)
}

// HasShare reports whether any share of an attempt is in the given state.
func (r Reader) HasShare(attemptID string, state ShareState) (bool, error) {
	return exists(r.db.Model(&Share{}).Where("attempt_id = ? AND state = ?", attemptID, state))
}

// Processes lists an attempt's processes in order.
func (r Reader) Processes(attemptID string) ([]Process, error) {
	return all[Process](r.db.Where("attempt_id = ?", attemptID).Order("number"))
}

// ShareProcesses lists a share's processes in order.
func (r Reader) ShareProcesses(share Share) ([]Process, error) {
	return all[Process](r.db.Where("attempt_id = ? AND node = ?", share.AttemptID, share.Node).Order("number"))
}

// Process reads one process.
func (r Reader) Process(attemptID string, number int) (*Process, error) {
	return one[Process](r.db.Where("attempt_id = ? AND number = ?", attemptID, number), "process %d", number)
}

// HasProcess reports whether any process of an attempt is in the given state.
func (r Reader) HasProcess(attemptID, state string) (bool, error) {
	return exists(r.db.Model(&Process{}).Where("attempt_id = ? AND state = ?", attemptID, state))
}

// AddAttempt stores an attempt and takes its processes' slots. It fails if any
// of those is held.
func (tx *Tx) AddAttempt(attempt *Attempt, shares []Share, processes []Process) error {
	var slots []Slot
	for _, p := range processes {
		for _, slot := range p.Slots {
			slots = append(slots, Slot{Node: p.Node, Slot: slot, AttemptID: attempt.ID, RunID: attempt.RunID})
		}
	}
	if err := tx.db.Create(attempt).Error; err != nil {
		return err
	}
	if err := insert(tx, shares); err != nil {
		return err
	}
	if err := insert(tx, processes); err != nil {
		return err
	}
	if err := insert(tx, slots); err != nil {
		return fmt.Errorf("take slots: %w", err)
	}
	nodes := make([]string, len(shares))
	for i, share := range shares {
		nodes[i] = share.Node
		tx.Wake(AssignmentTopic(share.Node))
	}
	return tx.publishNodes(nodes...)
}

// SaveAttempt stores a change to an attempt, and tells the nodes that work on it.
func (tx *Tx) SaveAttempt(attempt *Attempt) error {
	attempt.Reason = oneLine(attempt.Reason)
	if err := tx.db.Select("outcome", "reason", "finding", "found_at", "ended_at").Updates(attempt).Error; err != nil {
		return err
	}
	if attempt.EndedAt != nil {
		tx.Wake(RendezvousTopic(attempt.ID))
		return tx.db.Exec("DELETE FROM rendezvous WHERE attempt_id = ?", attempt.ID).Error
	}
	var nodes []string
	err := tx.db.Model(&Share{}).Where("attempt_id = ? AND state = ?", attempt.ID, ShareActive).Pluck("node", &nodes).Error
	for _, node := range nodes {
		tx.Wake(AssignmentTopic(node))
	}
	return err
}

// SetShareState moves a share on. A share that is done gives its slots back.
func (tx *Tx) SetShareState(share Share, state ShareState) error {
	if err := tx.db.Model(&share).Update("state", state).Error; err != nil || state != ShareDone {
		return err
	}
	if err := tx.db.Where("node = ? AND attempt_id = ?", share.Node, share.AttemptID).Delete(&Slot{}).Error; err != nil {
		return err
	}
	tx.Wake(AssignmentTopic(share.Node))
	tx.Wake(QueueTopic)
	return tx.publishNodes(share.Node)
}

// SaveProcess stores a change to a process.
func (tx *Tx) SaveProcess(p *Process) error {
	// The key is spelled out because gorm leaves a zero number out of it.
	return tx.db.Model(&Process{}).Where("attempt_id = ? AND number = ?", p.AttemptID, p.Number).
		Select("state", "pid", "exit", "reported").Updates(p).Error
}
