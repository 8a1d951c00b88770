package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ringside/scheduler/lifecycle"
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

// errStale abandons a plan that the cluster has moved on from. Whatever changed
// has also woken the scheduler.
var errStale = errors.New("the plan is out of date")

// commit starts and preempts what the plan says, in one write.
func (s *Scheduler) commit(ctx context.Context, plan []placement.Decision) error {
	changes := slices.DeleteFunc(slices.Clone(plan), func(d placement.Decision) bool {
		return d.Allocations == nil && d.Preempt == nil && d.Spare == nil
	})
	if len(changes) == 0 {
		return nil
	}
	ports := s.view.portsInUse()
	return s.lead(ctx, func(tx *store.Tx) error {
		if err := s.fairShare.saveOvertaken(tx, &s.view, plan); err != nil {
			return err
		}
		for _, d := range changes {
			err := s.apply(tx, d, ports)
			if errors.Is(err, errStale) {
				return nil // the decisions before it stand
			}
			if err != nil {
				return fmt.Errorf("place run %d: %w", d.Run, err)
			}
		}
		return nil
	})
}

func (s *Scheduler) apply(tx *store.Tx, d placement.Decision, ports *ports) error {
	run, err := tx.Run(d.Run)
	if errors.Is(err, store.ErrNotFound) {
		return errStale
	}
	if err != nil {
		return err
	}
	planned := s.view.runs[d.Run].Run
	if run.State != planned.State || run.Attempt != planned.Attempt || wasUpdated(run, planned) {
		return errStale
	}
	if d.Spare != nil {
		return replaceStraggler(tx, run, d)
	}
	for _, victim := range d.Preempt {
		if err := preempt(tx, s.view.runs[victim], run.ID); err != nil {
			return err
		}
	}
	if d.Allocations == nil {
		return nil
	}
	d.Allocations, err = keepPlaces(tx.Reader, run, d.Allocations)
	if err != nil {
		return err
	}
	nodes, err := recheckNodes(tx.Reader, d)
	if err != nil {
		return err
	}
	if err := recheckQuota(tx.Reader, run); err != nil {
		return err
	}
	if err := startInGroup(tx, run); err != nil {
		return err
	}
	placed := lifecycle.Placement{Device: d.Device, Allocations: d.Allocations, Nodes: nodes, Loan: d.Loan, SharedDir: s.SharedDir}
	if !run.Spec.BuiltIn() {
		placed.Layout = layOut(&run.Spec, d, nodes, ports)
	}
	return lifecycle.Start(tx, run, placed)
}

// wasUpdated reports whether a user has changed something that the plan went by.
func wasUpdated(run, planned *store.Run) bool {
	return run.Held() != planned.Held() || run.Priority != planned.Priority || run.Spec.Timeout != planned.Spec.Timeout
}

func preempt(tx *store.Tx, victim *tracked, forRun int64) error {
	run, err := tx.Run(victim.Run.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if wasUpdated(run, victim.Run) {
		return errStale
	}
	if victim.Attempt == nil {
		return lifecycle.EndHold(tx, victim.Run.ID)
	}
	return lifecycle.Preempt(tx, victim.Attempt.ID, forRun)
}

func replaceStraggler(tx *store.Tx, run *store.Run, d placement.Decision) error {
	d.Allocations = []placement.Allocation{*d.Spare}
	if _, err := recheckNodes(tx.Reader, d); err != nil {
		return err
	}
	return lifecycle.ReplaceStraggler(tx, run, *d.Spare)
}

// recheckNodes makes sure that a decision's slots, cores and memory are still free, and returns its nodes in rank order.
func recheckNodes(r store.Reader, d placement.Decision) ([]*store.Node, error) {
	names := make([]string, len(d.Allocations))
	places := make(map[string]int, len(d.Allocations))
	for place, allocation := range d.Allocations {
		names[place] = allocation.Node
		places[allocation.Node] = place
	}
	found, err := r.NodesNamed(names)
	if err != nil {
		return nil, err
	}
	if len(found) != len(names) {
		return nil, errStale
	}
	nodes := make([]*store.Node, len(found))
	for i := range found {
		node := &found[i]
		place := places[node.Name]
		if !offers(node, d.Device, d.Allocations[place]) {
			return nil, errStale
		}
		nodes[place] = node
	}
	return nodes, nil
}

func offers(node *store.Node, device spec.DeviceKind, allocation placement.Allocation) bool {
	state, _ := node.State()
	if state != spec.NodeReady || !node.Connected || node.Test != nil {
		return false
	}
	if device != spec.DeviceCPU && node.Device != device {
		return false
	}
	if !allocation.Resources.IsZero() {
		current := placementNode(node)
		if !current.HasRoomFor(allocation) {
			return false
		}
	}
	free := node.Free()
	return !slices.ContainsFunc(allocation.Slots, func(slot int) bool { return !slices.Contains(free, slot) })
}
