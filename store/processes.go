package store

import (
	"database/sql"
	"errors"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
)

// Process is one program of an attempt: a rank, whose failure ends the attempt, or an exec session.
type Process struct {
	AttemptID   string `gorm:"primaryKey"`
	Number      int    `gorm:"primaryKey;autoIncrement:false"`
	Node        string
	Rank        int
	LocalRank   int
	Slots       []int `gorm:"serializer:json"`
	Role        wire.Role
	ExecSession *ExecSession `gorm:"column:guest;serializer:json"` // nil for a rank
	SpawnKey    *string      // with which an exec session was asked for
	State       string
	PID         int         `gorm:"column:pid"`
	Exit        *wire.Exit  `gorm:"serializer:json"`
	Reported    *spec.Cause `gorm:"serializer:json"` // what the process itself said went wrong
}

// ExecSession is what a process that joins a running attempt is to do.
type ExecSession struct {
	Command spec.Command `json:"command,omitzero"`
	Stop    bool         `json:"stop,omitempty"`
	// Task is set for one that srun started. Its command is its step's.
	Task *wire.Task `json:"task,omitempty"`
}

// LogRank is the rank under which the process's output is stored.
func (p *Process) LogRank() int {
	if p.ExecSession != nil && p.Task() == nil {
		return -1 - p.Number
	}
	return p.Rank
}

func (r Reader) describeRanks(attemptID string, count int) ([]spec.Rank, error) {
	return r.describeRanksWhere(attemptID, "guest IS NULL", count)
}

// describeRanksWhere reads each rank as one text, since a run may have 100,000 and SQLite's driver is slow for each column.
func (r Reader) describeRanksWhere(attemptID, condition string, count int) ([]spec.Rank, error) {
	ranks := make([]spec.Rank, 0, count)
	slotLists := map[string][]int{}
	var row string
	query := r.db.Raw(`SELECT number || ' ' || node || ' ' || local_rank || ' ' || role || ' ' || state || ' ' || pid || ' ' || COALESCE(slots, '') || ' ' || COALESCE(exit, '')
		FROM processes WHERE attempt_id = ? AND `+condition+` ORDER BY number`, attemptID)
	err := each(query, []any{&row}, func() error {
		rank, err := parseRank(row, slotLists)
		if err != nil {
			return err
		}
		ranks = append(ranks, rank)
		return nil
	})
	return ranks, err
}

// parseRank reads one row of describeRanksWhere. slotLists caches the decoded lists of slots, which most ranks have in common.
func parseRank(row string, slotLists map[string][]int) (spec.Rank, error) {
	next := func() (word string) {
		word, row, _ = strings.Cut(row, " ")
		return word
	}
	nextInt := func() int {
		number, _ := strconv.Atoi(next()) // it comes from an integer column
		return number
	}
	var rank spec.Rank
	rank.Rank = nextInt()
	rank.Node = next()
	rank.LocalRank = nextInt()
	rank.Reader = next() == string(wire.RoleReader)
	rank.State = next()
	rank.PID = nextInt()
	slots := next()
	if slotLists[slots] == nil {
		var list []int
		if err := decode([]byte(slots), &list); err != nil {
			return rank, err
		}
		slotLists[slots] = orEmpty(list)
	}
	rank.Slots = slotLists[slots]
	if row == "" {
		return rank, nil
	}
	var exit wire.Exit
	if err := decode([]byte(row), &exit); err != nil {
		return rank, err
	}
	rank.ExitCode = &exit.Code
	rank.Signal = exit.Signal
	return rank, nil
}

// Ranks lists an attempt's processes that are not exec sessions. Each one's number is its rank.
func (r Reader) Ranks(attemptID string) ([]Process, error) {
	return r.processes(attemptID, "guest IS NULL ORDER BY number")
}

// AllocationProcesses lists an allocation's processes in order.
func (r Reader) AllocationProcesses(allocation Allocation) ([]Process, error) {
	// Sorting by an expression keeps SQLite from walking the whole attempt by its primary key.
	return r.processes(allocation.AttemptID, "node = ? ORDER BY number + 0", allocation.Node)
}

func (r Reader) processes(attemptID, condition string, args ...any) (list []Process, err error) {
	p := Process{AttemptID: attemptID}
	var slots, execSession, exit, reported sql.RawBytes
	query := r.db.Raw("SELECT number, node, rank, local_rank, slots, role, guest, state, pid, exit, reported FROM processes WHERE attempt_id = ? AND "+condition,
		append([]any{attemptID}, args...)...)
	err = each(query, []any{&p.Number, &p.Node, &p.Rank, &p.LocalRank, &slots, (*string)(&p.Role), &execSession, &p.State, &p.PID, &exit, &reported}, func() error {
		list = append(list, p)
		last := &list[len(list)-1]
		return errors.Join(decode(slots, &last.Slots), decode(execSession, &last.ExecSession), decode(exit, &last.Exit), decode(reported, &last.Reported))
	})
	return list, err
}

// Process reads one process.
func (r Reader) Process(attemptID string, number int) (*Process, error) {
	return one[Process](r.db.Where("attempt_id = ? AND number = ?", attemptID, number), "process %d", number)
}

// ExecSessionByKey finds the exec session that was asked for with a key.
func (r Reader) ExecSessionByKey(attemptID, key string) (*Process, error) {
	return one[Process](r.db.Where("attempt_id = ? AND spawn_key = ?", attemptID, key), "an exec session with that key")
}

// HasRank reports whether any rank of an attempt is in one of the given states.
func (r Reader) HasRank(attemptID string, states ...string) (bool, error) {
	return exists(r.db.Model(&Process{}).Where("attempt_id = ? AND state IN ? AND guest IS NULL", attemptID, states))
}

func (r Reader) nextProcessNumber(attemptID string) (number int, err error) {
	err = r.db.Raw("SELECT MAX(number) + 1 FROM processes WHERE attempt_id = ?", attemptID).Row().Scan(&number)
	return number, err
}

// AddExecSession gives a process the attempt's next number, stores it and tells its node.
func (tx *Tx) AddExecSession(p *Process) error {
	number, err := tx.nextProcessNumber(p.AttemptID)
	if err != nil {
		return err
	}
	p.Number = number
	tx.Wake(AssignmentTopic(p.Node))
	return tx.db.Create(p).Error
}

// SaveProcess stores a change to a process.
func (tx *Tx) SaveProcess(p *Process) error {
	if p.ExecSession != nil {
		tx.Wake(ExecSessionTopic(p.AttemptID))
		tx.Wake(AssignmentTopic(p.Node))
	}
	return tx.db.Exec("UPDATE processes SET guest = ?, state = ?, pid = ?, exit = ?, reported = ?, unpublished = ? WHERE attempt_id = ? AND number = ?",
		encode(p.ExecSession), p.State, p.PID, encode(p.Exit), encode(p.Reported), p.ExecSession == nil, p.AttemptID, p.Number).Error
}

// SetReportedCause stores what a process says went wrong. Only its first report is kept.
func (tx *Tx) SetReportedCause(attemptID string, number int, cause *spec.Cause) error {
	return tx.db.Exec("UPDATE processes SET reported = ? WHERE attempt_id = ? AND number = ? AND reported IS NULL", encode(cause), attemptID, number).Error
}
