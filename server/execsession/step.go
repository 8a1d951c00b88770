package execsession

import (
	"context"
	"errors"
	"time"

	"ringside/formats/slurm"
	"ringside/server/secrets"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// maxSteps is Slurm's default limit for a job.
const maxSteps = 40_000

// StartStep starts the tasks of an srun, once for each key. If running steps leave no room within the wait, the step has no places.
func StartStep(ctx context.Context, s *store.Store, vault *secrets.Vault, attemptID string, request wire.StepRequest, wait time.Duration) (wire.Step, error) {
	changed, stop := s.Watch(store.ExecSessionTopic(attemptID))
	defer stop()
	over := time.After(wait)
	for {
		step, err := tryStep(ctx, s, vault, attemptID, request)
		if !errors.Is(err, slurm.ErrBusy) {
			return step, err
		}
		select {
		case <-changed:
		case <-over:
			return wire.Step{}, nil
		case <-ctx.Done():
			return wire.Step{}, ctx.Err()
		}
	}
}

// tryStep looks before it writes, so that steps that wait for room do not keep the writer busy.
func tryStep(ctx context.Context, s *store.Store, vault *secrets.Vault, attemptID string, request wire.StepRequest) (wire.Step, error) {
	plan, err := store.Get(ctx, s, func(r store.Reader) (stepPlan, error) { return planStep(r, attemptID, request) })
	if err != nil {
		return wire.Step{}, err
	}
	err = s.Write(ctx, func(tx *store.Tx) (err error) {
		plan, err = planStep(tx.Reader, attemptID, request)
		if err != nil || len(plan.tasks) == 0 {
			return err
		}
		if err := tx.DropLaunches(attemptID, plan.starting); err != nil {
			return err
		}
		return tx.AddStep(attemptID, plan.step, vault.SealLaunch(plan.user, attemptID, request.Launch), plan.tasks)
	})
	return plan.step, err
}

type stepPlan struct {
	user string
	step wire.Step
	// tasks is empty if the step exists already.
	tasks []store.Process
	// starting has the earlier steps whose tasks have not all started.
	starting map[int]bool
}

func planStep(r store.Reader, attemptID string, request wire.StepRequest) (plan stepPlan, err error) {
	attempt, err := r.LiveAttempt(attemptID)
	if err != nil {
		return plan, err
	}
	known, err := r.ExecSessionByKey(attemptID, request.Key)
	if err == nil && known.Task() != nil {
		plan.step, err = r.Step(attemptID, known.Task().Step)
		return plan, err
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return plan, err
	}
	if attempt.Outcome != "" {
		return plan, store.ErrAttemptEnded
	}
	run, err := r.Run(attempt.RunID)
	if err != nil {
		return plan, err
	}
	if run.Spec.Slurm == nil {
		return plan, spec.InvalidField("step", "run %d is not a batch job; submit it with ringside sbatch", run.ID)
	}
	return newStep(r, run, attemptID, request)
}

func newStep(r store.Reader, run *store.Run, attemptID string, request wire.StepRequest) (stepPlan, error) {
	plan := stepPlan{user: run.UserName, starting: map[int]bool{}}
	number, err := r.CountSteps(attemptID)
	if err != nil {
		return plan, err
	}
	if number >= maxSteps {
		return plan, spec.InvalidField("step", "the job has had %d steps, which is the limit; loop inside a task", maxSteps)
	}
	allocations, err := r.Allocations(attemptID)
	if err != nil {
		return plan, err
	}
	live, err := r.LiveTasks(attemptID)
	if err != nil {
		return plan, err
	}
	step, placed, err := slurm.Place(&run.Spec, nodesOf(run, allocations, live), request.Shape)
	if errors.Is(err, slurm.ErrBusy) {
		return plan, err
	}
	if err != nil {
		return plan, spec.InvalidField("step", "%v", err)
	}
	plan.step = step
	plan.step.Number = number
	for _, task := range placed {
		task.Step = number
		task.Launcher = request.Launcher
		task.Lane = request.Lane
		plan.tasks = append(plan.tasks, store.Process{AttemptID: attemptID, Node: allocations[task.Place].Node, LocalRank: task.LocalID,
			Slots: task.GPUs, Role: wire.RoleTask, ExecSession: &store.ExecSession{Task: &task.Task}, State: spec.RankPending})
	}
	plan.tasks[0].SpawnKey = &request.Key
	for _, p := range live {
		if p.State == spec.RankPending {
			plan.starting[p.Task().Step] = true
		}
	}
	return plan, nil
}

// nodesOf is what a job has on each node, and what its live tasks hold of that.
func nodesOf(run *store.Run, allocations []store.Allocation, live []store.Process) []slurm.Node {
	nodes := make([]slurm.Node, len(allocations))
	byName := make(map[string]*slurm.Node, len(allocations))
	for place, allocation := range allocations {
		var gpus []int
		if run.Device != spec.DeviceCPU || run.Spec.Slurm.WantsGPUs {
			gpus = allocation.Slots
		}
		nodes[place] = slurm.NodeOf(&run.Spec, place, gpus)
		byName[allocation.Node] = &nodes[place]
	}
	for _, p := range live {
		if node := byName[p.Node]; node != nil && !p.Task().Overlap {
			node.HeldCPUs += p.Task().CPUs
			node.HeldGPUs = append(node.HeldGPUs, p.Slots...)
		}
	}
	return nodes
}

// TaskExits reads how those of a step's tasks ended that have.
func TaskExits(ctx context.Context, s *store.Store, attemptID string, step int) (wire.TaskExits, error) {
	ended, err := store.Get(ctx, s, func(r store.Reader) ([]store.Process, error) { return r.EndedTasks(attemptID, step) })
	exits := wire.TaskExits{Exits: map[int]wire.Exit{}}
	for _, p := range ended {
		exits.Exits[p.Task().ID] = *p.Exit
	}
	return exits, err
}
