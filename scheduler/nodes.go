package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// NameTaken is the error of a worker that has another's name.
type NameTaken string

func (e NameTaken) Error() string { return string(e) }

// Register records that a node's worker is connected. A node that was lost is
// found again; one that was drained stays so.
func (s *Scheduler) Register(ctx context.Context, hello wire.Hello) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		node := &store.Node{
			Name: hello.Name, WorkerID: hello.WorkerID, Server: s.server, Version: hello.Version, Revision: hello.Revision, Address: hello.Address, Device: hello.Device,
			Slots: hello.Slots, Devices: hello.Devices, Labels: hello.Labels, Health: hello.Health, Withheld: hello.Withheld, HeldBytes: hello.HeldBytes,
			Connected: true, ConnectedAt: tx.Now, LastSeen: tx.Now,
		}
		var before []spec.Finding
		switch known, err := tx.Node(hello.Name); {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return err
		case known.WorkerID != hello.WorkerID && known.Connected && known.Server != s.server:
			return NameTaken(fmt.Sprintf("another worker is connected as %s, from %s; give this one its own --name", known.Name, known.Address))
		case known.WorkerID != hello.WorkerID && len(known.Held) > 0 && known.LostReason == "" && known.Server != "":
			return NameTaken(fmt.Sprintf("another worker, from %s, has runs as %s and may come back; give this one its own --name, or wait until that node is lost", known.Address, known.Name))
		default:
			before = known.Health
			node.DrainReason = known.DrainReason
			node.Faults = known.Faults
			node.RefusedDrains = known.RefusedDrains
		}
		return s.saveNode(tx, node, before)
	})
}

// Disconnect records that a node's worker, last heard at the given time, is out
// of touch, unless it has reached another server. Its runs go on, and it is given no new ones.
func (s *Scheduler) Disconnect(ctx context.Context, name string, heard store.Time) error {
	_, err := s.changeNode(ctx, name, func(node *store.Node) {
		if node.Server == s.server {
			node.Connected, node.LastSeen = false, heard
		}
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// SetCondition records what a node's worker now finds wrong.
func (s *Scheduler) SetCondition(ctx context.Context, name string, condition wire.Condition) error {
	_, err := s.changeNode(ctx, name, func(node *store.Node) {
		node.Health = condition.Health
		node.Withheld = condition.Withheld
		node.HeldBytes = condition.HeldBytes
	})
	return err
}

// Drain keeps new runs off a node, for the given reason. Those on it finish.
func (s *Scheduler) Drain(ctx context.Context, name, reason string) (spec.Node, error) {
	return s.changeNode(ctx, name, func(node *store.Node) {
		node.DrainReason = reason
		node.RefusedDrains = nil
	})
}

// Resume undoes Drain, and offers the node's GPUs again, but for those with a fault that still stands.
func (s *Scheduler) Resume(ctx context.Context, name string) (spec.Node, error) {
	return s.changeNode(ctx, name, func(node *store.Node) {
		node.DrainReason = ""
		node.RefusedDrains = nil
		node.Faults = nil
	})
}

func (s *Scheduler) changeNode(ctx context.Context, name string, change func(*store.Node)) (described spec.Node, err error) {
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		node, err := tx.Node(name)
		if err != nil {
			return err
		}
		before := *node
		change(node)
		switch {
		case before.DrainReason == "" && node.DrainReason != "":
			err = recordDrain(tx, node, "")
		case before.OutOfService() && !node.OutOfService():
			tx.Wake(store.AssignmentTopic(name))
			err = tx.AddNodeEvent(name, spec.NodeEvent{Type: spec.NodeEventResumed, Text: "it takes runs again"})
		}
		if err != nil {
			return err
		}
		if err := s.saveNode(tx, node, before.Health); err != nil {
			return err
		}
		described = node.Describe()
		return nil
	})
	return described, err
}

// LoseAbsentNodes gives up the nodes that have been out of touch since before a time, and fails the attempts on them.
func (s *Scheduler) LoseAbsentNodes(ctx context.Context, before store.Time) error {
	absent := func(r store.Reader) ([]store.Node, error) { return r.AbsentNodes(before) }
	if nodes, err := store.Get(ctx, s.store, absent); len(nodes) == 0 {
		return err
	}
	return s.lead(ctx, func(tx *store.Tx) error {
		nodes, err := absent(tx.Reader)
		for i := 0; i < len(nodes) && err == nil; i++ {
			s.log.Warn("node lost", "node", nodes[i].Name)
			err = loseNode(tx, &nodes[i])
		}
		return err
	})
}

func loseNode(tx *store.Tx, node *store.Node) error {
	node.LostReason = fmt.Sprintf("no word from its worker for %v", spec.Duration(tx.Now.Time().Sub(node.LastSeen.Time()).Round(time.Second)))
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	if err := tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventLost, Text: node.LostReason}); err != nil {
		return err
	}
	allocations, err := tx.OpenAllocations(node.Name)
	for i := 0; i < len(allocations) && err == nil; i++ {
		if allocations[i].State == store.AllocationActive {
			err = loseAllocation(tx, allocations[i], node.LostReason)
		}
	}
	return err
}

func loseAllocation(tx *store.Tx, allocation store.Allocation, reason string) error {
	if err := applyFacts(tx, allocation.AttemptID); err != nil {
		return err
	}
	if err := abandon(tx, allocation); err != nil {
		return err
	}
	l, err := loadLife(tx, allocation.AttemptID)
	if err != nil {
		return err
	}
	cause := spec.Cause{Code: spec.CauseNodeLost, Node: allocation.Node, Evidence: reason,
		Advice: fmt.Sprintf("Check that %s is up, that `ringside worker` runs on it and that it can reach the server.", allocation.Node)}
	if err := l.failNode(allocation, cause, spec.VerdictUndecided); err != nil {
		return err
	}
	return l.advance()
}
