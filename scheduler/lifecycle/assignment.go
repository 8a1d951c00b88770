package lifecycle

import (
	"context"
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Assignment is every allocation that should exist on a node, without their secrets. What
// never changes about an allocation is taken from before, the node's last assignment, if it is there.
func (m *Manager) Assignment(ctx context.Context, node string, before ...wire.Allocation) (wire.Assignment, error) {
	assignment := wire.Assignment{Allocations: []wire.Allocation{}}
	err := m.Store.View(ctx, func(r store.Reader) error {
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
		assignment.Markers, err = r.UnansweredMarkers(node)
		if err != nil {
			return err
		}
		for _, allocation := range allocations {
			assigned, err := m.assign(r, allocation, before)
			if err != nil {
				return err
			}
			assignment.Allocations = append(assignment.Allocations, assigned)
		}
		return nil
	})
	return assignment, err
}

// fixedPart reads what never changes about an allocation.
func (m *Manager) fixedPart(r store.Reader, attempt *store.Attempt, allocation store.Allocation) (wire.Allocation, error) {
	run, err := r.Run(attempt.RunID)
	if err != nil {
		return wire.Allocation{}, err
	}
	fixed := wire.Allocation{
		AttemptID: attempt.ID, RunID: store.FormatID(run.ID), Attempt: attempt.Number, User: run.UserName,
		Spec: run.Spec, Device: run.Device, Slots: allocation.Slots, Place: allocation.Place, RunDir: run.RunDir,
		Resources: run.Spec.Stated(allocation.Trainers() + run.Spec.ReadersPerNode),
	}
	if run.Spec.Slurm != nil {
		fixed.Job = &wire.BatchJob{}
		if run.StageID != nil {
			fixed.Job.ArrayJobID = store.FormatID(*run.StageID)
		}
	}
	// A worker does not need these, and on a large run they are most of the spec.
	fixed.Spec.Hosts = nil
	fixed.Spec.HostDevices = nil
	fixed.Spec.Exclude = nil
	fixed.Spec.Tags = nil
	fixed.Spec.Notes = ""
	if run.Spec.Kind == spec.KindDiagnose || run.Spec.Preflight {
		fixed.TopologyLabel = m.Topology
	}
	fixed.RunKey, err = r.RunKey(run.ID)
	if err != nil {
		return fixed, err
	}
	if run.Spec.BuiltIn() {
		return fixed, nil
	}
	fixed.Overlay, err = r.HasOverlay(attempt)
	if err != nil {
		return fixed, err
	}
	fixed.Layout, err = m.layouts.get(r, attempt, run.Spec.Nodes)
	return fixed, err
}

func (m *Manager) assign(r store.Reader, allocation store.Allocation, before []wire.Allocation) (assigned wire.Allocation, err error) {
	attempt, err := r.Attempt(allocation.AttemptID)
	if err != nil {
		return assigned, err
	}
	if i := slices.IndexFunc(before, func(known wire.Allocation) bool { return known.AttemptID == attempt.ID }); i >= 0 {
		assigned = before[i]
	} else {
		assigned, err = m.fixedPart(r, attempt, allocation)
		if err != nil {
			return assigned, err
		}
	}
	processes, err := r.AllocationProcesses(allocation)
	if err != nil {
		return assigned, err
	}
	assigned.Processes = assignProcesses(processes, assigned.Spec.Command)
	assigned.Job = batchJobOf(assigned.Job, attempt)
	if err := assignTasks(r, &assigned, processes); err != nil {
		return assigned, err
	}
	assigned.Started = slices.ContainsFunc(processes, func(p store.Process) bool { return p.PID != 0 || p.Exit != nil })
	assigned.Hold = attempt.Held
	assigned.Stop = attempt.Outcome != "" || attempt.EndedAt != nil || allocation.State == store.AllocationLost
	assigned.Signal = getsSignal(&assigned.Spec, attempt)
	assigned.Stalled = isStandstill(attempt.Fault)
	assigned.PeerFailed = hasFailedPeer(attempt)
	assigned.Linger = attempt.Fault != nil && attempt.Fault.Nonfinite() && !attempt.Fault.Probe
	assigned.Asks = attempt.Asks.Asks
	assigned.Kill, err = mustKill(r, attempt)
	if err != nil {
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

// hasFailedPeer reports whether an attempt was stopped because a rank crashed, hung or was lost.
// After a time limit, a stall or a NaN, all its ranks may still save together.
func hasFailedPeer(attempt *store.Attempt) bool {
	if attempt.Outcome != spec.Failed {
		return false
	}
	fault := attempt.Fault
	return fault == nil || fault.Hangs() || slices.Contains([]string{spec.CauseNodeLost, spec.CauseNodeFault, spec.CauseExit}, fault.Code)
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
		case p.Exit != nil, p.Task() != nil:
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
