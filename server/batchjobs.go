package server

import (
	"context"
	"errors"
	"fmt"

	"ringside/formats/sbatch"
	"ringside/scheduler"
	"ringside/scheduler/batchjob"
	"ringside/spec"
	"ringside/store"
)

// PlanBatchJob makes a spec of a user's batch job, with its environment sealed. secret is the caller's token, which no variable may hold.
func (s *Server) PlanBatchJob(ctx context.Context, user, secret string, request spec.BatchJob) (*batchjob.Plan, error) {
	job, err := sbatch.Read(request)
	if err != nil {
		return nil, err
	}
	after, err := store.Get(ctx, s.Store, func(r store.Reader) ([]string, error) { return entriesOfAfter(r, job) })
	if err != nil {
		return nil, err
	}
	nodes, _, err := s.NodeCache.List(ctx, s.Store)
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	plan, err := batchjob.New(request, job, after, nodes)
	if err != nil {
		return nil, err
	}
	return plan, s.Secrets.SealSubmitEnv(user, plan.Document, job.Environment(request.Variables, secret))
}

func entriesOfAfter(r store.Reader, job *sbatch.Job) (entries []string, err error) {
	var faults spec.Invalid
	for _, dependency := range job.Dependencies.Jobs {
		condition, err := conditionOf(r, dependency)
		if errors.Is(err, store.ErrNotFound) {
			faults = append(faults, job.Fault("dependency", "names job %s, which does not exist or has been deleted", dependency))
			break
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, condition.String())
	}
	if faults != nil {
		return nil, faults
	}
	if job.Dependencies.Singleton {
		entries = append(entries, spec.AfterSingleton)
	}
	return entries, nil
}

// conditionOf takes an array's id for its whole group, as Slurm does.
func conditionOf(r store.Reader, d sbatch.Dependency) (spec.Condition, error) {
	if d.Task != "" {
		task, err := r.ArrayTask(d.Job, d.Task)
		if err != nil {
			return spec.Condition{}, err
		}
		return spec.Condition{Outcome: d.Outcome, ID: task.ID}, nil
	}
	run, err := r.Run(d.Job)
	if err != nil {
		return spec.Condition{}, err
	}
	if summary := run.Summary(); summary.NamesArray() {
		return spec.Condition{Outcome: d.Outcome, IsGroup: true, ID: *run.GroupID}, nil
	}
	return spec.Condition{Outcome: d.Outcome, ID: run.ID}, nil
}

// ReviewBatchJob checks a plan against its user's limit and, given a marker, finds out whether its nodes share that file's folder.
func (s *Server) ReviewBatchJob(ctx context.Context, user string, plan *batchjob.Plan, marker string) (spec.BatchJobReview, error) {
	capped, err := store.Get(ctx, s.Store, func(r store.Reader) (spec.Spec, error) { return scheduler.Capped(r, user, plan.Document) })
	if err != nil {
		return spec.BatchJobReview{}, err
	}
	review := spec.BatchJobReview{Spec: capped, Notes: plan.Notes}
	if marker == "" {
		return review, nil
	}
	review.Shared, review.Evidence, err = s.findMarker(ctx, user, marker, plan.Nodes)
	return review, err
}

// SubmitBatchJob queues a plan's run, or its array's group.
func (s *Server) SubmitBatchJob(ctx context.Context, user string, plan *batchjob.Plan, key string) (spec.SubmittedBatchJob, error) {
	if plan.Spec.Matrix == nil {
		run, err := s.Scheduler.Submit(ctx, user, plan.Document, key)
		return spec.SubmittedBatchJob{ID: run.ID, Notes: plan.Notes}, err
	}
	suite, err := spec.NewSuite([]*spec.Document{plan.Document})
	if err != nil {
		return spec.SubmittedBatchJob{}, err
	}
	group, err := s.Scheduler.SubmitGroup(ctx, user, suite, key)
	if err != nil {
		return spec.SubmittedBatchJob{}, err
	}
	if len(group.Runs) == 0 {
		return spec.SubmittedBatchJob{}, fmt.Errorf("the runs of group %s %w", group.ID, store.ErrNotFound)
	}
	return spec.SubmittedBatchJob{ID: group.Runs[0].ID, Group: group.ID, Notes: plan.Notes}, nil
}
