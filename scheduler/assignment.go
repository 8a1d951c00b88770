package scheduler

import (
	"context"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Assignment is every share that should exist on a node, without their secrets. What
// never changes about a share is taken from before, the node's last assignment, if it is there.
func (s *Scheduler) Assignment(ctx context.Context, node string, before ...wire.Share) (wire.Assignment, error) {
	assignment := wire.Assignment{Shares: []wire.Share{}}
	err := s.store.View(ctx, func(r store.Reader) error {
		shares, err := r.OpenShares(node)
		if err != nil {
			return err
		}
		assignment.Drained, err = r.NodeIsDrained(node)
		if err != nil {
			return err
		}
		for _, share := range shares {
			assigned, err := s.assign(r, share, before)
			if err != nil {
				return err
			}
			assignment.Shares = append(assignment.Shares, assigned)
		}
		return nil
	})
	return assignment, err
}

// settle reads what never changes about a share.
func (s *Scheduler) settle(r store.Reader, attempt *store.Attempt, share store.Share) (wire.Share, error) {
	run, err := r.Run(attempt.RunID)
	if err != nil {
		return wire.Share{}, err
	}
	settled := wire.Share{AttemptID: attempt.ID, RunID: store.FormatID(run.ID), Attempt: attempt.Number, User: run.UserName,
		Spec: run.Spec, Device: run.Device, Slots: share.Slots, Place: share.Place}
	settled.Spec.Hosts, settled.Spec.HostDevices = nil, nil // of no use to a worker, and on a large run most of the spec
	if run.Spec.Kind == spec.KindDiagnose || run.Spec.Preflight {
		settled.TopologyLabel = s.topology
	}
	if !run.Spec.BuiltIn() {
		settled.Layout, err = s.layouts.get(r, attempt, run.Spec.Nodes)
	}
	return settled, err
}

func (s *Scheduler) assign(r store.Reader, share store.Share, before []wire.Share) (assigned wire.Share, err error) {
	attempt, err := r.Attempt(share.AttemptID)
	if err != nil {
		return assigned, err
	}
	if i := slices.IndexFunc(before, func(known wire.Share) bool { return known.AttemptID == attempt.ID }); i >= 0 {
		assigned = before[i]
	} else if assigned, err = s.settle(r, attempt, share); err != nil {
		return assigned, err
	}
	processes, err := r.ShareProcesses(share)
	if err != nil {
		return assigned, err
	}
	assigned.Processes = nil
	assigned.Hold = attempt.Held
	assigned.Stop = attempt.Outcome != "" || attempt.EndedAt != nil || share.State == store.ShareLost
	assigned.Stalled = attempt.Finding != nil && attempt.Finding.Code == spec.CauseStalled
	if assigned.Preflight = nil; assigned.Spec.Preflight && attempt.Held {
		assigned.Preflight = new(assigned.Spec.RanksBefore(share.Place))
	}
	for _, p := range processes {
		assigned.Started = assigned.Started || p.PID != 0 || p.Exit != nil
		process := wire.Process{ID: p.Number, Rank: p.Rank, LocalRank: p.LocalRank, Slots: p.Slots, Role: p.Role, Command: assigned.Spec.Command}
		if p.Guest != nil {
			process.Command, process.Stop = p.Guest.Command, p.Guest.Stop
		}
		if p.Guest == nil || p.Exit == nil {
			assigned.Processes = append(assigned.Processes, process)
		}
	}
	if assigned.Spec.Launch == spec.LaunchLeader && share.Place > 0 {
		leader, err := r.Process(attempt.ID, 0)
		if err != nil {
			return assigned, err
		}
		assigned.Open = leader.Exit == nil
	}
	return assigned, nil
}
