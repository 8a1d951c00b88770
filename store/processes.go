package store

import (
	"gorm.io/gorm/clause"

	"ringside/spec"
	"ringside/wire"
)

// Process is one program of an attempt: a rank, whose failure ends the attempt, or a guest.
type Process struct {
	AttemptID string `gorm:"primaryKey"`
	Number    int    `gorm:"primaryKey;autoIncrement:false"`
	Node      string
	Rank      int
	LocalRank int
	Slots     []int `gorm:"serializer:json"`
	Role      wire.Role
	Guest     *Guest  `gorm:"serializer:json"` // nil for a rank
	SpawnKey  *string // with which a guest was asked for
	State     string
	PID       int         `gorm:"column:pid"`
	Exit      *wire.Exit  `gorm:"serializer:json"`
	Reported  *spec.Cause `gorm:"serializer:json"` // what the process itself said went wrong
}

// Guest is what a process that joins a running attempt is to do.
type Guest struct {
	Command spec.Command `json:"command"`
	Stop    bool         `json:"stop,omitempty"`
}

// LogRank is the rank under which the process's output is stored.
func (p *Process) LogRank() int {
	if p.Guest != nil {
		return -1 - p.Number
	}
	return p.Rank
}

func (p *Process) describe() spec.Rank {
	rank := spec.Rank{Rank: p.Rank, Node: p.Node, LocalRank: p.LocalRank, Reader: p.Role == wire.RoleReader, Slots: orEmpty(p.Slots), State: p.State, PID: p.PID}
	if p.Exit != nil {
		rank.ExitCode, rank.Signal = &p.Exit.Code, p.Exit.Signal
	}
	return rank
}

// Ranks lists an attempt's processes that are not guests. Each one's number is its rank.
func (r Reader) Ranks(attemptID string) ([]Process, error) {
	return all[Process](r.db.Where("attempt_id = ? AND guest IS NULL", attemptID).Order("number"))
}

// ShareProcesses lists a share's processes in order.
func (r Reader) ShareProcesses(share Share) ([]Process, error) {
	// Sorting by an expression keeps SQLite from walking the whole attempt by its primary key.
	return all[Process](r.db.Where("attempt_id = ? AND node = ?", share.AttemptID, share.Node).Order("number + 0"))
}

// Process reads one process.
func (r Reader) Process(attemptID string, number int) (*Process, error) {
	return one[Process](r.db.Where("attempt_id = ? AND number = ?", attemptID, number), "process %d", number)
}

// GuestByKey finds the guest that was asked for with a key.
func (r Reader) GuestByKey(attemptID, key string) (*Process, error) {
	return one[Process](r.db.Where("attempt_id = ? AND spawn_key = ?", attemptID, key), "a guest with that key")
}

// HasRank reports whether any rank of an attempt is in the given state.
func (r Reader) HasRank(attemptID, state string) (bool, error) {
	return exists(r.db.Model(&Process{}).Where("attempt_id = ? AND state = ? AND guest IS NULL", attemptID, state))
}

// AddGuest gives a process the attempt's next number, stores it and tells its node.
func (tx *Tx) AddGuest(p *Process) error {
	if err := tx.db.Raw("SELECT MAX(number) + 1 FROM processes WHERE attempt_id = ?", p.AttemptID).Row().Scan(&p.Number); err != nil {
		return err
	}
	tx.Wake(AssignmentTopic(p.Node))
	return tx.db.Create(p).Error
}

// SaveProcess stores a change to a process.
func (tx *Tx) SaveProcess(p *Process) error {
	if p.Guest != nil {
		tx.Wake(GuestTopic(p.AttemptID))
		tx.Wake(AssignmentTopic(p.Node))
	}
	// The key is spelled out because gorm leaves a zero number out of it.
	return tx.db.Model(&Process{}).Where("attempt_id = ? AND number = ?", p.AttemptID, p.Number).
		Select("guest", "state", "pid", "exit", "reported").Updates(p).Error
}

type environment struct {
	AttemptID string
	Rank      int
	Variables map[string]string `gorm:"serializer:json"`
}

// SaveEnvironment keeps the variables that a rank was started with.
func (tx *Tx) SaveEnvironment(attemptID string, rank int, variables map[string]string) error {
	return tx.db.Clauses(clause.OnConflict{DoNothing: true}).Create(&environment{attemptID, rank, variables}).Error
}

// Environment reads what SaveEnvironment kept.
func (r Reader) Environment(attempt *Attempt, rank int) (spec.Environment, error) {
	row, err := one[environment](r.db.Where("attempt_id = ? AND rank = ?", attempt.ID, rank), "the environment of rank %d, which only a command that started has,", rank)
	if err != nil {
		return spec.Environment{}, err
	}
	return spec.Environment{Rank: rank, Attempt: attempt.Number, Variables: row.Variables}, nil
}
