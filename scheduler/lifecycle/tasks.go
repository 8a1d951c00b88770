package lifecycle

import (
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

// gatherTasks reads a batch job's tasks, and returns how many process numbers may have a log that was parsed.
func (j *judgement) gatherTasks(r store.Reader) (numbers int, err error) {
	if j.run.Spec.Slurm != nil {
		j.tasks, err = r.Tasks(j.attempt.ID)
		if err != nil {
			return 0, err
		}
	}
	if len(j.tasks) == 0 {
		return len(j.ranks), nil
	}
	return j.tasks[len(j.tasks)-1].Number + 1, nil
}

// process is the rank or the task with a number. Any other exec session counts as the leader.
func (j *judgement) process(number int) *store.Process {
	if number < len(j.ranks) {
		return &j.ranks[number]
	}
	if i, found := slices.BinarySearchFunc(j.tasks, number, func(p store.Process, number int) int { return p.Number - number }); found {
		return &j.tasks[i]
	}
	return &j.ranks[0]
}

// failedStep has the tasks of the step that a batch script failed for, or none. That is the step with
// the latest failure, if the script passed on its exit code or was stopped while the step still ran.
func (j *judgement) failedStep() []store.Process {
	var last *store.Process
	for i, p := range j.tasks {
		if endedByItself(p) && p.Exit.Code != 0 && (last == nil || p.Exit.At.After(last.Exit.At)) {
			last = &j.tasks[i]
		}
	}
	if last == nil {
		return nil
	}
	tasks := slices.DeleteFunc(slices.Clone(j.tasks), func(p store.Process) bool { return p.Task().Step != last.Task().Step })
	script := j.ranks[0]
	if !endedByItself(script) { // It was stopped, perhaps while the step's other tasks waited for the one that failed.
		if slices.ContainsFunc(tasks, j.ranUntilStop) {
			return tasks
		}
		return nil
	}
	if slices.ContainsFunc(tasks, func(p store.Process) bool { return p.Exit != nil && p.Exit.Code == script.Exit.Code }) {
		return tasks
	}
	return nil
}

// ranUntilStop tells a task that the attempt's stop ended from one that an earlier srun did.
func (j *judgement) ranUntilStop(p store.Process) bool {
	return p.Exit != nil && p.Exit.Stopped && j.attempt.StoppedAt != nil && p.Exit.At.After(j.attempt.StoppedAt.Time())
}

// stoppedTasks counts the tasks that were world ranks when the attempt was stopped.
func (j *judgement) stoppedTasks() (count int) {
	for _, p := range j.tasks {
		if j.ranUntilStop(p) && p.Task().WorldRank() != nil {
			count++
		}
	}
	return count
}

// causeInStep is why a step's tasks failed, or nil.
func (j *judgement) causeInStep(fault *verdict.Fault) *spec.Cause {
	tasks := j.failedStep()
	if len(tasks) == 0 || fault != nil && fault.Cause.Code == spec.CauseTimeLimit {
		return nil
	}
	endings := make([]verdict.Ending, len(tasks))
	for i, p := range tasks {
		endings[i] = verdict.Ending{Rank: p.Rank, Node: p.Node, Exit: p.Exit}
		reading := j.readings[p.Number]
		if reading != nil {
			endings[i].TakeLog(&reading.Failures)
		}
		if reading == nil || !reading.Failures.Exits.Torchrun { // A script may hide its launcher from srun.
			endings[i].BeTask(p.Task())
		}
	}
	// Each task is on a known node and has its own log, like a launcher under per_node.
	s := j.run.Spec
	s.Launch = spec.LaunchPerNode
	return verdict.FirstCause(&s, fault, endings)
}
