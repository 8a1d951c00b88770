package scheduler

import (
	"context"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Assignment is every share that should exist on a node, without their secrets.
func (s *Scheduler) Assignment(ctx context.Context, node string) (wire.Assignment, error) {
	assignment := wire.Assignment{Shares: []wire.Share{}}
	err := s.store.View(ctx, func(r store.Reader) error {
		shares, err := r.OpenShares(node)
		if err != nil {
			return err
		}
		for _, share := range shares {
			assigned, err := s.assign(r, share)
			if err != nil {
				return err
			}
			assignment.Shares = append(assignment.Shares, assigned)
		}
		return nil
	})
	return assignment, err
}

func (s *Scheduler) assign(r store.Reader, share store.Share) (wire.Share, error) {
	attempt, err := r.Attempt(share.AttemptID)
	if err != nil {
		return wire.Share{}, err
	}
	run, err := r.Run(attempt.RunID)
	if err != nil {
		return wire.Share{}, err
	}
	processes, err := r.ShareProcesses(share)
	if err != nil {
		return wire.Share{}, err
	}
	assigned := wire.Share{
		AttemptID: attempt.ID, RunID: store.FormatID(run.ID), Attempt: attempt.Number, User: run.UserName, Spec: run.Spec, Device: run.Device,
		Slots: share.Slots, Place: share.Place, Hold: attempt.Held, Stop: attempt.Outcome != "" || attempt.EndedAt != nil,
		Stalled: attempt.Finding != nil && attempt.Finding.Code == spec.CauseStalled,
	}
	if run.Spec.Preflight && attempt.Held {
		assigned.Preflight = new(run.Spec.RanksBefore(share.Place))
	}
	assigned.Spec.Hosts, assigned.Spec.HostDevices = nil, nil // of no use to a worker, and on a large run most of the spec
	for _, p := range processes {
		assigned.Started = assigned.Started || p.PID != 0 || p.Exit != nil
		process := wire.Process{ID: p.Number, Rank: p.Rank, LocalRank: p.LocalRank, Slots: p.Slots, Role: p.Role, Command: run.Spec.Command}
		if p.Guest != nil {
			process.Command, process.Stop = p.Guest.Command, p.Guest.Stop
		}
		if p.Guest == nil || p.Exit == nil {
			assigned.Processes = append(assigned.Processes, process)
		}
	}
	if run.Spec.Launch == spec.LaunchLeader && share.Place > 0 {
		leader, err := r.Process(attempt.ID, 0)
		if err != nil {
			return assigned, err
		}
		assigned.Open = leader.Exit == nil
	}
	if !run.Spec.BuiltIn() {
		assigned.Layout, err = s.layouts.get(r, attempt, run.Spec.Nodes)
	}
	return assigned, err
}
