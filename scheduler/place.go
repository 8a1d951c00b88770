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
	plan = slices.DeleteFunc(slices.Clone(plan), func(d placement.Decision) bool { return d.Allocations == nil && d.Preempt == nil })
	if len(plan) == 0 {
		return nil
	}
	ports := s.view.portsInUse()
	return s.lead(ctx, func(tx *store.Tx) error {
		for _, d := range plan {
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
	if run.State != spec.Queued || run.Attempt != s.view.runs[d.Run].Run.Attempt {
		return errStale
	}
	for _, victim := range d.Preempt {
		if err := lifecycle.Preempt(tx, s.view.runs[victim].Attempt.ID, run.ID); err != nil {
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
	placed := lifecycle.Placement{Device: d.Device, Allocations: d.Allocations, Nodes: nodes, SharedDir: s.SharedDir}
	if !run.Spec.BuiltIn() {
		placed.Layout = layOut(&run.Spec, d, nodes, ports)
	}
	return lifecycle.Start(tx, run, placed)
}

// recheckNodes makes sure that a decision's slots are still free, and returns its nodes in rank order.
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
		if !offers(node, d.Device, d.Allocations[place].Slots) {
			return nil, errStale
		}
		nodes[place] = node
	}
	return nodes, nil
}

func offers(node *store.Node, device spec.DeviceKind, slots []int) bool {
	state, _ := node.State()
	if state != spec.NodeReady || !node.Connected {
		return false
	}
	if device != spec.DeviceCPU && node.Device != device {
		return false
	}
	free := node.Free()
	return !slices.ContainsFunc(slots, func(slot int) bool { return !slices.Contains(free, slot) })
}

func recheckQuota(r store.Reader, run *store.Run) error {
	quotas, err := r.Quotas()
	if err != nil {
		return err
	}
	quota, limited := quotas[run.UserName]
	if !limited {
		return nil
	}
	used, err := r.SlotsInUse()
	if err != nil {
		return err
	}
	if used[run.UserName]+run.Spec.QuotaSlots() > quota {
		return errStale
	}
	return nil
}

// keepPlaces puts each node that a run with kept files has had before in the place that it had.
// Kept files go by place, so such a node gets its own, and a new one those of the node that it replaces.
func keepPlaces(r store.Reader, run *store.Run, allocations []placement.Allocation) ([]placement.Allocation, error) {
	if run.Attempt == 0 || len(allocations) == 1 || len(run.Spec.Hosts) > 0 {
		return allocations, nil
	}
	hasOverlay, err := r.HasOverlay(&store.Attempt{RunID: run.ID, Number: run.Attempt + 1})
	if err != nil || !hasOverlay && len(run.HeldFiles) == 0 {
		return allocations, err
	}
	earlier, err := r.EarlierPlaces(run.ID)
	if err != nil {
		return nil, err
	}
	unplaced := map[string]placement.Allocation{}
	for _, allocation := range allocations {
		unplaced[allocation.Node] = allocation
	}
	placed := make([]placement.Allocation, len(allocations))
	for _, before := range earlier {
		if allocation, waits := unplaced[before.Node]; waits && placed[before.Place].Node == "" {
			placed[before.Place] = allocation
			delete(unplaced, before.Node)
		}
	}
	free := 0
	for _, allocation := range allocations {
		if _, waits := unplaced[allocation.Node]; !waits {
			continue
		}
		for placed[free].Node != "" {
			free++
		}
		placed[free] = allocation
	}
	return placed, nil
}
