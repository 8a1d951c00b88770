package store

import (
	"encoding/json"
	"fmt"
	"strconv"

	"ringside/spec"
	"ringside/wire"
)

// The steps of a batch job are kept in its attempt's rendezvous space, and so are deleted when the attempt ends.
const (
	stepKeys   = "srun/step/"
	launchKeys = "srun/launch/"
)

// Task is nil unless srun started the process.
func (p *Process) Task() *wire.Task {
	if p.ExecSession == nil {
		return nil
	}
	return p.ExecSession.Task
}

// CountSteps is how many steps an attempt has had.
func (r Reader) CountSteps(attemptID string) (int, error) { return r.CountKeys(attemptID, stepKeys) }

// AddStep stores a step with its sealed launch, numbers its tasks, and tells their nodes.
func (tx *Tx) AddStep(attemptID string, step wire.Step, sealed []byte, tasks []Process) error {
	first, err := tx.nextProcessNumber(attemptID)
	if err != nil {
		return err
	}
	for i := range tasks {
		tasks[i].Number = first + i
		tasks[i].Rank = first + i
		if tasks[i].LocalRank == 0 {
			tx.Wake(AssignmentTopic(tasks[i].Node))
		}
	}
	placed, err := json.Marshal(storedStep{step, first})
	if err != nil {
		return err
	}
	number := strconv.Itoa(step.Number)
	if err := tx.PutKey(attemptID, stepKeys+number, placed); err != nil {
		return err
	}
	if err := tx.PutKey(attemptID, launchKeys+number, sealed); err != nil {
		return err
	}
	return insert(tx, tasks)
}

type storedStep struct {
	wire.Step
	// First is the number of its first task's process. The others follow it.
	First int `json:"first"`
}

func (r Reader) stepKey(attemptID, prefix string, number int) ([]byte, error) {
	row, err := one[rendezvousKey](r.db.Where("attempt_id = ? AND name = ?", attemptID, prefix+strconv.Itoa(number)), "step %d", number)
	if err != nil {
		return nil, err
	}
	return row.Value, nil
}

func (r Reader) storedStep(attemptID string, number int) (step storedStep, err error) {
	placed, err := r.stepKey(attemptID, stepKeys, number)
	if err != nil {
		return step, err
	}
	if json.Unmarshal(placed, &step) != nil { // The job's own processes can write to that space.
		return step, fmt.Errorf("step %d %w", number, ErrNotFound)
	}
	return step, nil
}

// Step reads where a step's tasks are.
func (r Reader) Step(attemptID string, number int) (wire.Step, error) {
	stored, err := r.storedStep(attemptID, number)
	return stored.Step, err
}

// StartingStep reads a step with its sealed launch.
func (r Reader) StartingStep(attemptID string, number int) (starting wire.StartingStep, err error) {
	starting.Step, err = r.Step(attemptID, number)
	if err != nil {
		return starting, err
	}
	starting.Sealed, err = r.stepKey(attemptID, launchKeys, number)
	return starting, err
}

// DropLaunches deletes the sealed launches of all but some steps.
func (tx *Tx) DropLaunches(attemptID string, except map[int]bool) error {
	kept := []string{launchKeys} // SQL has no empty list
	for number := range except {
		kept = append(kept, launchKeys+strconv.Itoa(number))
	}
	return tx.keys(attemptID, launchKeys).Where("name NOT IN ?", kept).Delete(&rendezvousKey{}).Error
}

// LiveTasks lists an attempt's tasks that have not ended.
func (r Reader) LiveTasks(attemptID string) ([]Process, error) {
	return r.processes(attemptID, "state IN (?, ?) AND role = ?", spec.RankPending, spec.RankRunning, wire.RoleTask)
}

// EndedTasks lists those of a step's tasks that have ended.
func (r Reader) EndedTasks(attemptID string, number int) ([]Process, error) {
	step, err := r.storedStep(attemptID, number)
	if err != nil {
		return nil, err
	}
	end := step.First
	for _, count := range step.Counts {
		end += count
	}
	return r.processes(attemptID, "number >= ? AND number < ? AND role = ? AND state = ?", step.First, end, wire.RoleTask, spec.RankExited)
}

// Tasks lists all of an attempt's tasks, in order.
func (r Reader) Tasks(attemptID string) ([]Process, error) {
	return r.processes(attemptID, "role = ? ORDER BY number", wire.RoleTask)
}

// taskOf is nil unless a rank of a run's log is a task.
func (r Reader) taskOf(runID int64, attempt, rank int) (*wire.Task, error) {
	found, err := all[Process](r.db.Where("attempt_id IN (SELECT id FROM attempts WHERE run_id = ? AND number = ?) AND number = ? AND role = ?", runID, attempt, rank, wire.RoleTask))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0].Task(), nil
}
