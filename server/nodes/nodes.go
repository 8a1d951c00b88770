// Package nodes keeps the state of each node: its connection, its health and its
// telemetry. It drains nodes and withholds GPUs as the health rules say.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"ringside/scheduler/lifecycle"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
	"ringside/wire"
)

// Registry changes nodes. Its methods may be called from any goroutine.
type Registry struct {
	store   *store.Store
	server  string
	rules   verdict.Rules
	log     *slog.Logger
	samples *sampleQueue
}

// New returns a server's registry. rules overrides what nodes' findings lead to.
func New(s *store.Store, server string, rules verdict.Rules, log *slog.Logger) *Registry {
	return &Registry{store: s, server: server, rules: rules, log: log, samples: newSampleQueue()}
}

// NameTaken is the error of a worker that has another's name.
type NameTaken string

func (e NameTaken) Error() string { return string(e) }

// Register records that a node's worker is connected. A node that was lost is
// found again; one that was drained stays so.
func (r *Registry) Register(ctx context.Context, hello wire.Hello) error {
	return r.store.Write(ctx, func(tx *store.Tx) error {
		known, err := tx.Node(hello.Name)
		if errors.Is(err, store.ErrNotFound) {
			known = &store.Node{}
		} else if err != nil {
			return err
		}
		if err := r.checkNameIsFree(known, hello.WorkerID); err != nil {
			return err
		}
		node := &store.Node{
			Name: hello.Name, WorkerID: hello.WorkerID, Version: hello.Version, Revision: hello.Revision, Address: hello.Address,
			Device: hello.Device, Slots: hello.Slots, Offered: offeredIn(hello), Devices: hello.Devices, Labels: hello.Labels,
			Health: hello.Health, Withheld: hello.Withheld, HeldBytes: hello.HeldBytes,
			Server: r.server, Connected: true, ConnectedAt: tx.Now, LastSeen: tx.Now,
			DrainReason: known.DrainReason, Faults: known.Faults, RefusedDrains: known.RefusedDrains, Test: known.Test,
			Diagnosed: known.Diagnosed, Resumed: known.Resumed,
		}
		if err := recordReturn(tx, known); err != nil {
			return err
		}
		if err := r.save(tx, node, known.Health); err != nil {
			return err
		}
		return retryDrains(tx)
	})
}

// recordReturn adds to the history of a node that was lost that its worker is back.
func recordReturn(tx *store.Tx, known *store.Node) error {
	if known.LostReason == "" {
		return nil
	}
	text := fmt.Sprintf("its worker is back after %v", silenceOf(known, tx.Now))
	if known.DrainReason != "" {
		text += ", and it stays drained"
	}
	return tx.AddNodeEvent(known.Name, spec.NodeEvent{Type: spec.NodeEventReturned, Text: text})
}

func silenceOf(node *store.Node, now store.Time) spec.Duration {
	return spec.Duration(now.Time().Sub(node.LastSeen.Time()).Round(time.Second))
}

// offeredIn is zero unless the worker states both cores and memory, and can keep runs to them.
func offeredIn(hello wire.Hello) spec.Resources {
	if hello.Revision < wire.RevisionResources || hello.Resources.CPUs == 0 || hello.Resources.Memory == 0 {
		return spec.Resources{}
	}
	return hello.Resources
}

// checkNameIsFree refuses a worker while another one has its node's name, or may come back to it.
func (r *Registry) checkNameIsFree(known *store.Node, workerID string) error {
	switch {
	case known.WorkerID == workerID:
		return nil
	case known.Connected && known.Server != r.server:
		return NameTaken(fmt.Sprintf("another worker is connected as %s, from %s; give this one its own --name", known.Name, known.Address))
	case known.InUse() && known.LostReason == "" && known.Server != "":
		return NameTaken(fmt.Sprintf("another worker, from %s, has runs as %s and may come back; give this one its own --name, or wait until that node is lost", known.Address, known.Name))
	}
	return nil
}

// Disconnect records that a node's worker, last heard at the given time, is out
// of touch, unless it has reached another server. Its runs go on, and it is given no new ones.
func (r *Registry) Disconnect(ctx context.Context, name string, heard store.Time) error {
	err := r.change(ctx, name, func(node *store.Node) {
		if node.Server == r.server {
			node.Connected = false
			node.LastSeen = heard
		}
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// SetCondition records what a node's worker now finds wrong.
func (r *Registry) SetCondition(ctx context.Context, name string, condition wire.Condition) error {
	return r.change(ctx, name, func(node *store.Node) {
		node.Health = condition.Health
		node.Withheld = condition.Withheld
		node.HeldBytes = condition.HeldBytes
	})
}

// change applies a worker's report to its node.
func (r *Registry) change(ctx context.Context, name string, change func(*store.Node)) error {
	return r.store.Write(ctx, func(tx *store.Tx) error {
		node, err := tx.Node(name)
		if err != nil {
			return err
		}
		before := node.Health
		change(node)
		return r.save(tx, node, before)
	})
}

// Remove forgets a lost node, and whatever may still run on it.
func (r *Registry) Remove(ctx context.Context, name string) error {
	return r.store.Write(ctx, func(tx *store.Tx) error {
		node, err := tx.Node(name)
		if err != nil {
			return err
		}
		if state, _ := node.State(); state != spec.NodeLost {
			return fmt.Errorf("%s is %s; stop its worker, and wait until it is lost: %w", name, state, store.ErrConflict)
		}
		return tx.DeleteNode(name)
	})
}

// LoseAbsentNodes gives up the nodes that have been out of touch since before a time, and fails the attempts on them.
func (r *Registry) LoseAbsentNodes(ctx context.Context, before store.Time) error {
	absent, err := store.Get(ctx, r.store, func(reader store.Reader) ([]store.Node, error) { return reader.AbsentNodes(before) })
	if err != nil || len(absent) == 0 {
		return err
	}
	return r.store.WriteAsLeader(ctx, r.server, func(tx *store.Tx) error {
		absent, err := tx.AbsentNodes(before)
		if err != nil {
			return err
		}
		for i := range absent {
			r.log.Warn("node lost", "node", absent[i].Name)
			if err := lose(tx, &absent[i]); err != nil {
				return err
			}
		}
		if err := announceLost(tx, absent); err != nil {
			return err
		}
		return retryDrains(tx)
	})
}

func lose(tx *store.Tx, node *store.Node) error {
	node.LostReason = fmt.Sprintf("no word from its worker for %v", silenceOf(node, tx.Now))
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	if err := tx.AddNodeEvent(node.Name, spec.NodeEvent{Type: spec.NodeEventLost, Text: node.LostReason}); err != nil {
		return err
	}
	allocations, err := tx.OpenAllocations(node.Name)
	if err != nil {
		return err
	}
	for _, allocation := range allocations {
		if allocation.State != store.AllocationActive {
			continue
		}
		if err := lifecycle.LoseAllocation(tx, allocation, node.LostReason); err != nil {
			return err
		}
	}
	return nil
}
