package placement

import (
	"slices"
	"time"

	"ringside/spec"
)

// Hold is what a run keeps while it waits to restart.
type Hold struct {
	// Allocations are the slots of its last attempt on sound nodes, and any spare's. It keeps those of them that are free.
	Allocations []Allocation
	Until       time.Time
}

// keeping is a free part of a node that only one run may take.
type keeping struct {
	Holding
	slots []int
}

// keep takes what is free of a run's allocations. To other runs that is then like the holdings of one that is running.
func (c *cluster) keep(run int64, allocations []Allocation) {
	for _, allocation := range allocations {
		if n := c.find(allocation.Node); n != nil {
			n.keep(run, allocation)
		}
	}
}

// release undoes keep.
func (c *cluster) release(run int64, allocations []Allocation) {
	for _, allocation := range allocations {
		if n := c.find(allocation.Node); n != nil {
			n.release(run)
		}
	}
}

func (n *node) keep(run int64, allocation Allocation) {
	slots := slices.DeleteFunc(slices.Clone(allocation.Slots), func(slot int) bool { return !slices.Contains(n.free, slot) })
	held := Holding{Run: run, Slots: len(slots), Resources: n.keepable(run, allocation.Resources)}
	if held.Slots == 0 && held.Resources.IsZero() {
		return
	}
	n.take(slots, held.Resources)
	n.kept = append(n.kept, keeping{held, slots})
	n.keptInAll = n.keptInAll.plus(n.heldBy(held))
	n.setHeld(append(slices.Clone(n.Held), held))
}

// keepable is the part of an allocation's cores and memory that its run has given back, and that is free.
func (n *node) keepable(run int64, r spec.Resources) spec.Resources {
	for _, held := range n.Held {
		if held.Run == run {
			r.CPUs -= held.Resources.CPUs
			r.Memory -= held.Resources.Memory
		}
	}
	r.CPUs = max(min(r.CPUs, int(n.left.cores.all)), 0)
	r.Memory = max(min(r.Memory, spec.Memory(n.left.memory.all)), 0)
	return r
}

func (n *node) release(run int64) {
	i := slices.IndexFunc(n.kept, func(k keeping) bool { return k.Run == run })
	if i < 0 {
		return
	}
	kept := n.kept[i]
	n.kept = slices.Delete(n.kept, i, i+1)
	n.free = slices.Concat(n.free, kept.slots)
	slices.Sort(n.free)
	n.keptInAll = n.keptInAll.minus(n.heldBy(kept.Holding))
	n.left = n.left.plus(n.heldBy(kept.Holding))
	held := slices.Index(n.Held, kept.Holding)
	n.setHeld(slices.Delete(slices.Clone(n.Held), held, held+1))
}

// setHeld leaves the snapshot's node as it is.
func (n *node) setHeld(held []Holding) {
	changed := *n.Node
	changed.Held = held
	n.Node = &changed
}

// heldAllocations has those of a request's hold by node. It is nil for a request without one.
func (r *Request) heldAllocations() map[string]*Allocation {
	if r.Hold == nil {
		return nil
	}
	byNode := make(map[string]*Allocation, len(r.Hold.Allocations))
	for i, allocation := range r.Hold.Allocations {
		byNode[allocation.Node] = &r.Hold.Allocations[i]
	}
	return byNode
}
