package scheduler

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// errStale abandons a plan that the cluster has moved on from. Whatever changed
// has also woken the scheduler.
var errStale = errors.New("the plan is out of date")

// commit starts and preempts what the plan says, in one write.
func (s *Scheduler) commit(ctx context.Context, plan []placement.Decision) error {
	plan = slices.DeleteFunc(slices.Clone(plan), func(d placement.Decision) bool { return d.Allocations == nil && d.Preempt == nil })
	if len(plan) == 0 {
		return nil
	}
	ports := s.view.portsInUse()
	return s.lead(ctx, func(tx *store.Tx) error {
		for _, d := range plan {
			if err := s.apply(tx, d, ports); errors.Is(err, errStale) {
				break
			} else if err != nil {
				return fmt.Errorf("place run %d: %w", d.Run, err)
			}
		}
		return nil
	})
}

func (s *Scheduler) apply(tx *store.Tx, d placement.Decision, ports *ports) error {
	run, err := tx.Run(d.Run)
	if errors.Is(err, store.ErrNotFound) || err == nil && (run.State != spec.Queued || run.Attempt != s.view.runs[d.Run].Attempt) {
		return errStale
	} else if err != nil {
		return err
	}
	for _, victim := range d.Preempt {
		l, err := loadLife(tx, s.view.runs[victim].attempt.ID)
		if err == nil {
			err = l.stop(spec.Queued, fmt.Sprintf("preempted by run %d", run.ID))
		}
		if err != nil {
			return err
		}
	}
	if d.Allocations == nil {
		return nil
	}
	if d.Allocations, err = keepPlaces(tx.Reader, run, d.Allocations); err != nil {
		return err
	}
	nodes, err := recheck(tx, run, d)
	if err != nil {
		return err
	}
	return s.startAttempt(tx, run, d, nodes, ports)
}

// recheck holds a decision against the database, and returns its nodes in order.
func recheck(tx *store.Tx, run *store.Run, d placement.Decision) ([]*store.Node, error) {
	names, places := make([]string, len(d.Allocations)), make(map[string]int, len(d.Allocations))
	for i, allocation := range d.Allocations {
		names[i], places[allocation.Node] = allocation.Node, i
	}
	found, err := tx.NodesNamed(names)
	if err != nil {
		return nil, err
	}
	if len(found) != len(names) {
		return nil, errStale
	}
	nodes := make([]*store.Node, len(found))
	for i := range found {
		node, place := &found[i], places[found[i].Name]
		state, _ := node.State()
		free := node.Free()
		if state != spec.NodeReady || !node.Connected || d.Device != spec.DeviceCPU && node.Device != d.Device ||
			slices.ContainsFunc(d.Allocations[place].Slots, func(slot int) bool { return !slices.Contains(free, slot) }) {
			return nil, errStale
		}
		nodes[place] = node
	}
	quotas, err := tx.Quotas()
	if quota, limited := quotas[run.UserName]; limited {
		var used map[string]int
		if used, err = tx.SlotsInUse(); err == nil && used[run.UserName]+run.Spec.QuotaSlots() > quota {
			err = errStale
		}
	}
	return nodes, err
}

func (s *Scheduler) startAttempt(tx *store.Tx, run *store.Run, d placement.Decision, nodes []*store.Node, ports *ports) error {
	run.Attempt++
	attempt := &store.Attempt{
		ID:    fmt.Sprintf("%d-%d-%s", run.ID, run.Attempt, strings.ToLower(rand.Text()[:10])),
		RunID: run.ID, Number: run.Attempt, Held: len(run.Spec.Requires) > 0 || run.Spec.Preflight, PlacedAt: tx.Now,
	}
	if !run.Spec.BuiltIn() {
		attempt.Layout = layOut(&run.Spec, d, nodes, ports)
		attempt.MasterPort, attempt.Ports = attempt.Layout.MasterPort, attempt.Layout.Ports
	}
	if run.Spec.Timeout > 0 {
		attempt.Deadline = new(tx.Now.Add(time.Duration(run.Spec.Timeout)))
	}
	allocations := make([]store.Allocation, len(d.Allocations))
	for place, allocation := range d.Allocations {
		allocations[place] = store.Allocation{AttemptID: attempt.ID, Node: allocation.Node, Place: place, Slots: allocation.Slots, State: store.AllocationActive}
	}
	if err := tx.AddAttempt(attempt, allocations, ranksOf(&run.Spec, allocations)); err != nil {
		return err
	}
	if run.Attempt > 1 {
		if err := tx.WakeLostAllocations(run.ID); err != nil {
			return err
		}
	} else if s.SharedDir != "" && run.Kind != spec.KindDiagnose {
		run.RunDir = path.Join(s.SharedDir, attempt.RunKey())
	}
	run.State = spec.Starting
	run.Device = d.Device
	run.Reason = "starting " + describeSize(run)
	run.Checks = nil
	run.Fabric = nil
	if run.StartedAt == nil {
		run.StartedAt = &tx.Now
	}
	if run.Spec.Preflight {
		run.Reason += ", after a preflight check"
	}
	beginDiagnosis(run, nodes)
	warnOfOldWorkers(run, nodes)
	return tx.SaveRun(run)
}

// ranksOf lists the processes that an attempt starts with: its trainers or launchers, and then its readers.
func ranksOf(s *spec.Spec, allocations []store.Allocation) (ranks []store.Process) {
	add := func(allocation store.Allocation, localRank int, slots []int, role wire.Role) {
		ranks = append(ranks, store.Process{AttemptID: allocation.AttemptID, Number: len(ranks), Node: allocation.Node,
			Rank: len(ranks), LocalRank: localRank, Slots: slots, Role: role, State: spec.RankPending})
	}
	for _, allocation := range allocations {
		switch {
		case s.Launch == spec.LaunchLeader && allocation.Place > 0:
		case s.Launch == spec.LaunchLeader, s.Launch == spec.LaunchPerNode:
			add(allocation, 0, allocation.Slots, wire.RoleTrainer)
		default:
			for localRank, slot := range allocation.Slots {
				add(allocation, localRank, []int{slot}, wire.RoleTrainer)
			}
		}
	}
	for _, allocation := range allocations {
		for reader := range s.ReadersPerNode {
			add(allocation, len(allocation.Slots)+reader, nil, wire.RoleReader)
		}
	}
	return ranks
}

// describeSize words a placed run's shape, as in "4 cpu ranks on 2 nodes".
func describeSize(run *store.Run) string {
	return fmt.Sprintf("%s on %s", spec.Count(run.Spec.Ranks(), string(run.Device)+" rank"), spec.Count(run.Spec.Nodes, "node"))
}
