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

// Register records that a node's worker is connected. A node that was lost is
// found again; one that was drained stays so.
func (s *Scheduler) Register(ctx context.Context, hello wire.Hello) error {
	return s.store.Write(ctx, func(tx *store.Tx) error {
		node := &store.Node{
			Name: hello.Name, WorkerID: hello.WorkerID, Version: hello.Version, Address: hello.Address, Device: hello.Device,
			Slots: hello.Slots, Devices: hello.Devices, Labels: hello.Labels, Health: hello.Health, Withheld: hello.Withheld,
			Connected: true, ConnectedAt: tx.Now, LastSeen: tx.Now,
		}
		if known, err := tx.Node(hello.Name); err == nil {
			node.DrainReason = known.DrainReason
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return tx.SaveNode(node)
	})
}

// Disconnect records that a node's worker, last heard at the given time, is out
// of touch. Its runs go on, and it is given no new ones.
func (s *Scheduler) Disconnect(ctx context.Context, name string, heard time.Time) error {
	_, err := s.changeNode(ctx, name, func(node *store.Node) { node.Connected, node.LastSeen = false, store.TimeOf(heard) })
	return err
}

// SetCondition records what a node's worker now finds wrong.
func (s *Scheduler) SetCondition(ctx context.Context, name string, condition wire.Condition) error {
	_, err := s.changeNode(ctx, name, func(node *store.Node) { node.Health, node.Withheld = condition.Health, condition.Withheld })
	return err
}

// Drain keeps new runs off a node, for the given reason. Those on it finish.
func (s *Scheduler) Drain(ctx context.Context, name, reason string) (spec.Node, error) {
	return s.changeNode(ctx, name, func(node *store.Node) { node.DrainReason = reason })
}

// Resume undoes Drain.
func (s *Scheduler) Resume(ctx context.Context, name string) (spec.Node, error) {
	return s.Drain(ctx, name, "")
}

func (s *Scheduler) changeNode(ctx context.Context, name string, change func(*store.Node)) (described spec.Node, err error) {
	err = s.store.Write(ctx, func(tx *store.Tx) error {
		node, err := tx.Node(name)
		if err != nil {
			return err
		}
		change(node)
		described = node.Describe()
		return tx.SaveNode(node)
	})
	return described, err
}

// LoseAbsentNodes gives up the nodes that have been out of touch for longer than
// timeout, and fails the attempts on them.
func (s *Scheduler) LoseAbsentNodes(ctx context.Context, timeout time.Duration) error {
	absent := func(r store.Reader) ([]store.Node, error) {
		return r.AbsentNodes(store.TimeOf(time.Now().Add(-timeout)))
	}
	if nodes, err := store.Get(ctx, s.store, absent); len(nodes) == 0 {
		return err
	}
	return s.store.Write(ctx, func(tx *store.Tx) error {
		nodes, err := absent(tx.Reader)
		for i := 0; i < len(nodes) && err == nil; i++ {
			s.log.Warn("node lost", "node", nodes[i].Name)
			err = loseNode(tx, &nodes[i], timeout)
		}
		return err
	})
}

func loseNode(tx *store.Tx, node *store.Node, timeout time.Duration) error {
	node.LostReason = fmt.Sprintf("no word from its worker for %v", spec.Duration(timeout))
	if err := tx.SaveNode(node); err != nil {
		return err
	}
	shares, err := tx.OpenShares(node.Name)
	for i := 0; i < len(shares) && err == nil; i++ {
		if shares[i].State == store.ShareActive {
			err = loseShare(tx, shares[i], node.LostReason)
		}
	}
	return err
}

func loseShare(tx *store.Tx, share store.Share, reason string) error {
	processes, err := tx.ShareProcesses(share)
	if err != nil {
		return err
	}
	for i := range processes {
		if p := &processes[i]; p.State != spec.RankExited {
			p.State = spec.RankLost
			if err := tx.SaveProcess(p); err != nil {
				return err
			}
		}
	}
	if err := tx.SetShareState(share, store.ShareLost); err != nil {
		return err
	}
	l, err := loadLife(tx, share.AttemptID)
	if err != nil {
		return err
	}
	err = l.fail(spec.Cause{Code: spec.CauseNodeLost, Node: share.Node, Evidence: reason,
		Advice: fmt.Sprintf("Check that %s is up, that `ringside worker` runs on it and that it can reach the server.", share.Node)})
	if err != nil {
		return err
	}
	return l.advance()
}
