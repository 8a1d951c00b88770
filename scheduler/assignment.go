package scheduler

import (
	"context"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Assignment is every allocation that should exist on a node, without their secrets. What
// never changes about an allocation is taken from before, the node's last assignment, if it is there.
func (s *Scheduler) Assignment(ctx context.Context, node string, before ...wire.Allocation) (wire.Assignment, error) {
	assignment := wire.Assignment{Allocations: []wire.Allocation{}}
	err := s.store.View(ctx, func(r store.Reader) error {
		allocations, err := r.OpenAllocations(node)
		if err != nil {
			return err
		}
		assignment.Drained, err = r.NodeIsDrained(node)
		if err != nil {
			return err
		}
		assignment.Discard, err = r.Discards(node)
		if err != nil {
			return err
		}
		for _, allocation := range allocations {
			assigned, err := s.assign(r, allocation, before)
			if err != nil {
				return err
			}
			assignment.Allocations = append(assignment.Allocations, assigned)
		}
		return nil
	})
	return assignment, err
}

// settle reads what never changes about an allocation.
func (s *Scheduler) settle(r store.Reader, attempt *store.Attempt, allocation store.Allocation) (wire.Allocation, error) {
	run, err := r.Run(attempt.RunID)
	if err != nil {
		return wire.Allocation{}, err
	}
	settled := wire.Allocation{AttemptID: attempt.ID, RunID: store.FormatID(run.ID), Attempt: attempt.Number, User: run.UserName,
		Spec: run.Spec, Device: run.Device, Slots: allocation.Slots, Place: allocation.Place}
	settled.Spec.Hosts, settled.Spec.HostDevices = nil, nil // of no use to a worker, and on a large run most of the spec
	if run.Spec.Kind == spec.KindDiagnose || run.Spec.Preflight {
		settled.TopologyLabel = s.topology
	}
	settled.RunDir = run.RunDir
	if settled.RunKey, err = r.RunKey(run.ID); err != nil {
		return settled, err
	}
	if run.Spec.BuiltIn() {
		return settled, nil
	}
	if settled.Overlay, err = r.HasOverlay(attempt); err != nil {
		return settled, err
	}
	settled.Layout, err = s.layouts.get(r, attempt, run.Spec.Nodes)
	return settled, err
}

func (s *Scheduler) assign(r store.Reader, allocation store.Allocation, before []wire.Allocation) (assigned wire.Allocation, err error) {
	attempt, err := r.Attempt(allocation.AttemptID)
	if err != nil {
		return assigned, err
	}
	if i := slices.IndexFunc(before, func(known wire.Allocation) bool { return known.AttemptID == attempt.ID }); i >= 0 {
		assigned = before[i]
	} else if assigned, err = s.settle(r, attempt, allocation); err != nil {
		return assigned, err
	}
	processes, err := r.AllocationProcesses(allocation)
	if err != nil {
		return assigned, err
	}
	assigned.Processes = assignProcesses(processes, assigned.Spec.Command)
	assigned.Started = slices.ContainsFunc(processes, func(p store.Process) bool { return p.PID != 0 || p.Exit != nil })
	assigned.Hold = attempt.Held
	assigned.Stop = attempt.Outcome != "" || attempt.EndedAt != nil || allocation.State == store.AllocationLost
	assigned.Stalled = attempt.Fault != nil && attempt.Fault.Code == spec.CauseStalled
	if assigned.Kill, err = mustKill(r, attempt); err != nil {
		return assigned, err
	}
	assigned.Forced = attempt.Forced
	assigned.Preflight = nil
	if assigned.Spec.Preflight && attempt.Held {
		assigned.Preflight = new(assigned.Spec.RanksBefore(allocation.Place))
	}
	if assigned.Spec.Launch == spec.LaunchLeader && allocation.Place > 0 {
		leader, err := r.Process(attempt.ID, 0)
		if err != nil {
			return assigned, err
		}
		assigned.Open = leader.Exit == nil
	}
	return assigned, nil
}

// mustKill reports whether an attempt's ranks get no grace. Those that were left on a lost node
// get none once the run has started again, since what they saved would overwrite the new attempt's work.
func mustKill(r store.Reader, attempt *store.Attempt) (bool, error) {
	if attempt.Forced || attempt.EndedAt == nil {
		return attempt.Forced, nil
	}
	return r.HasAttempt(attempt.RunID, attempt.Number+1)
}

// commandBudget bounds the text of the commands in one allocation's list of processes.
const commandBudget = 64 << 10

// assignProcesses keeps the list small. A long command is not repeated for each rank, and exec sessions with long ones start in turn.
func assignProcesses(processes []store.Process, command spec.Command) (assigned []wire.Process) {
	if commandBytes(command)*len(processes) > commandBudget {
		command = wire.SpecCommand
	}
	startingBytes := 0
	for _, p := range processes {
		process := wire.Process{ID: p.Number, Rank: p.Rank, LocalRank: p.LocalRank, Slots: p.Slots, Role: p.Role, Command: command}
		switch {
		case p.ExecSession == nil:
		case p.Exit != nil:
			continue
		case p.PID != 0: // it is never started again
			process.Command = wire.SpecCommand
			process.Stop = p.ExecSession.Stop
		case startingBytes > commandBudget:
			continue
		default:
			process.Command = p.ExecSession.Command
			process.Stop = p.ExecSession.Stop
			startingBytes += commandBytes(p.ExecSession.Command)
		}
		assigned = append(assigned, process)
	}
	return assigned
}

func commandBytes(command spec.Command) int {
	size := len(command.Script)
	for _, arg := range command.Args {
		size += len(arg) + 1
	}
	return size
}

// FailAttempt stops an attempt for a cause, unless it is stopping already.
func (s *Scheduler) FailAttempt(ctx context.Context, attemptID string, cause spec.Cause) error {
	return s.store.Write(ctx, func(tx *store.Tx) error { return Fail(tx, attemptID, cause) })
}

// ExplainStart says why an attempt that is starting has yet to run.
func (s *Scheduler) ExplainStart(ctx context.Context, attemptID, reason string) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		l, err := loadLife(tx, attemptID)
		if err != nil || l.ended() || l.run.State != spec.Starting || l.run.Reason == reason {
			return err
		}
		l.run.Reason = reason
		return tx.SaveRun(l.run)
	})
}
