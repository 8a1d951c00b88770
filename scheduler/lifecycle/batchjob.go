package lifecycle

import (
	"errors"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const (
	// launchBudget bounds the launches in one allocation. Further steps start in turn.
	launchBudget = 1 << 20
	// rememberedTasks is how many ended tasks stay in an allocation, so that their last output is still read as theirs.
	rememberedTasks = 1024
)

// batchJobOf is a copy of an allocation's job with the attempt's times, and no steps. It is nil for any other run.
func batchJobOf(known *wire.BatchJob, attempt *store.Attempt) *wire.BatchJob {
	if known == nil {
		return nil
	}
	job := &wire.BatchJob{ArrayJobID: known.ArrayJobID, Start: attempt.PlacedAt.Time().Unix()}
	if attempt.Deadline != nil {
		job.End = attempt.Deadline.Time().Unix()
	}
	return job
}

// assignTasks adds a batch job's tasks to its allocation, with the steps of those that have yet to start.
func assignTasks(r store.Reader, assigned *wire.Allocation, processes []store.Process) error {
	job := assigned.Job
	if job == nil {
		return nil
	}
	launchBytes := 0
	for i, p := range processes {
		task := p.Task()
		if task == nil || p.Exit != nil && i < len(processes)-rememberedTasks {
			continue
		}
		hasStep := slices.ContainsFunc(job.Steps, func(step wire.StartingStep) bool { return step.Number == task.Step })
		if p.State == spec.RankPending && !hasStep {
			if launchBytes > launchBudget {
				continue
			}
			step, err := r.StartingStep(p.AttemptID, task.Step)
			if errors.Is(err, store.ErrNotFound) { // The attempt has ended.
				continue
			}
			if err != nil {
				return err
			}
			job.Steps = append(job.Steps, step)
			launchBytes += len(step.Sealed)
		}
		assigned.Processes = append(assigned.Processes, wire.Process{ID: p.Number, Rank: p.Rank, LocalRank: p.LocalRank, Slots: p.Slots, Role: p.Role, Task: task})
	}
	return nil
}
