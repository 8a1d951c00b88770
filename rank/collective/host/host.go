// Package host is the collective back end for the CPU device. Ranks of one node
// exchange data through shared memory, and ranks of different nodes over TCP.
//
// A call runs to its end inside Start, on the caller's goroutine. Each algorithm
// is a series of steps, and a step is a few transfers that progress together
// over links that never block. A link is made when two ranks first need it.
package host

import (
	"context"
	"sync/atomic"

	"ringside/rank/collective"
	"ringside/spec"
)

// Transport is one rank's host back end.
type Transport struct {
	rendezvous    collective.Rendezvous
	node, address string

	usesMemory, usesTCP atomic.Bool
}

// New returns the back end of a rank on the named node, which other nodes reach
// at address, a host name or an IP.
func New(rendezvous collective.Rendezvous, node, address string) *Transport {
	return &Transport{rendezvous: rendezvous, node: node, address: address}
}

// Join implements [collective.Transport].
func (t *Transport) Join(ctx context.Context, group collective.Group) (collective.Communicator, error) {
	m, err := joinMesh(ctx, t.rendezvous, group, t.node, t.address)
	if err != nil {
		return nil, err
	}
	for peer := range group.Members {
		switch {
		case peer == group.Rank:
		case m.sharesMemory(peer):
			t.usesMemory.Store(true)
		default:
			t.usesTCP.Store(true)
		}
	}
	return newCommunicator(m), nil
}

// Chain implements [collective.Transport]. Calls finish inside Start, so they are already in order.
func (*Transport) Chain(ctx context.Context, previous, _ collective.Communicator) error {
	return previous.Wait(ctx)
}

// Fabric implements [collective.Transport].
func (t *Transport) Fabric() collective.Fabric {
	fabric := collective.Fabric{Transport: spec.TransportHost}
	switch memory, tcp := t.usesMemory.Load(), t.usesTCP.Load(); {
	case memory && tcp:
		fabric.Network = "shm+tcp"
	case memory:
		fabric.Network = "shm"
	case tcp:
		fabric.Network = "tcp"
	}
	return fabric
}
