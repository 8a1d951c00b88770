package scheduler

import (
	"context"
	"strconv"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Assignment is every share that should exist on a node.
func (s *Scheduler) Assignment(ctx context.Context, node string) (wire.Assignment, error) {
	assignment := wire.Assignment{Shares: []wire.Share{}}
	err := s.store.View(ctx, func(r store.Reader) error {
		shares, err := r.OpenShares(node)
		if err != nil {
			return err
		}
		for _, share := range shares {
			assigned, err := assign(r, share)
			if err != nil {
				return err
			}
			assignment.Shares = append(assignment.Shares, assigned)
		}
		return nil
	})
	return assignment, err
}

func assign(r store.Reader, share store.Share) (wire.Share, error) {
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
		AttemptID: attempt.ID, RunID: store.FormatID(run.ID), Attempt: attempt.Number, Spec: run.Spec, Device: run.Device,
		Stop: attempt.Outcome != "" || attempt.EndedAt != nil,
	}
	assigned.Spec.Hosts = nil // of no use to a worker, and on a large run most of the spec
	for _, p := range processes {
		assigned.Started = assigned.Started || p.PID != 0 || p.Exit != nil
		process := wire.Process{ID: p.Number, Rank: p.Rank, LocalRank: p.LocalRank, Slots: p.Slots, Command: run.Spec.Command,
			Env: rankEnv(run, attempt, share, p)}
		if !run.Spec.BuiltIn() {
			process.Defaults = commandDefaults(&run.Spec)
		}
		assigned.Processes = append(assigned.Processes, process)
	}
	return assigned, nil
}

// rankEnv is what torchrun would tell a rank, and Ringside's own variables.
func rankEnv(run *store.Run, attempt *store.Attempt, share store.Share, p store.Process) map[string]string {
	id, n := store.FormatID(run.ID), strconv.Itoa
	return map[string]string{
		"RINGSIDE_RUN_ID":  id,
		"RINGSIDE_ATTEMPT": n(attempt.Number),
		"RINGSIDE_NODE":    share.Node,

		"RANK":             n(p.Rank),
		"ROLE_RANK":        n(p.Rank),
		"LOCAL_RANK":       n(p.LocalRank),
		"GROUP_RANK":       n(share.Place),
		"NODE_RANK":        n(share.Place),
		"WORLD_SIZE":       n(run.Spec.Ranks()),
		"ROLE_WORLD_SIZE":  n(run.Spec.Ranks()),
		"LOCAL_WORLD_SIZE": n(run.Spec.RanksPerNode),
		"GROUP_WORLD_SIZE": n(run.Spec.Nodes),
		"MASTER_ADDR":      attempt.MasterAddr,
		"MASTER_PORT":      n(attempt.MasterPort),

		"TORCHELASTIC_RUN_ID":        id,
		"TORCHELASTIC_RESTART_COUNT": n(attempt.Number - 1),
		"TORCHELASTIC_MAX_RESTARTS":  "0",
	}
}

// commandDefaults is what torchrun sets unless the user has.
func commandDefaults(s *spec.Spec) map[string]string {
	defaults := map[string]string{"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1", "PYTHONUNBUFFERED": "1"}
	if s.RanksPerNode > 1 {
		defaults["OMP_NUM_THREADS"] = "1"
	}
	return defaults
}
