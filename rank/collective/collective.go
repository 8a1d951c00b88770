// Package collective is how ranks exchange data. The back ends are in its
// subpackages: NCCL for GPUs, and the host transport for the CPU.
package collective

import (
	"context"
	"time"

	"ringside/rank/device"
	"ringside/spec"
)

// Kind is a pattern of communication.
type Kind uint8

// The kinds of call. With n ranks and a Count of c, each comment gives the
// elements of Send and of Recv. A buffer that only the root uses may be empty
// on the other ranks.
const (
	AllReduce     Kind = iota // c, c
	Reduce                    // c, c at the root
	Broadcast                 // c at the root, c
	AllGather                 // c, n·c
	ReduceScatter             // n·c, c
	AllToAll                  // n·c, n·c
	Gather                    // c, n·c at the root
	Scatter                   // n·c at the root, c
	SendRecv                  // c to rank To, c from rank From; only those ranks take part
)

// Op is how a reduction combines elements.
type Op uint8

// The reductions, in the order and with the values of NCCL's ncclRedOp_t.
const (
	Sum Op = iota
	Prod
	Max
	Min
	Avg
)

// Nobody is the To or From that leaves out that half of a SendRecv.
const Nobody = -1

// Call is one operation. It is in place, as in NCCL, when the smaller buffer is
// the rank's own part of the larger.
type Call struct {
	Kind       Kind
	Send, Recv device.Buffer
	Count      int
	Type       device.DType
	Op         Op
	Root       int
	To, From   int
	// Everyone promises that all members make a SendRecv at this point, so the call
	// can rotate among the copies of [JoinWorld]. Back ends ignore it.
	Everyone bool
}

// Communicator joins a fixed group of ranks, all of which make the same calls in
// the same order. Like its device, it is used by one goroutine. After an error
// it can only be closed. An error that has a known cause wraps a [ringside/spec.Cause].
type Communicator interface {
	// Rank is this rank's place in the group, and Size the number of members.
	Rank() int
	Size() int
	// Start queues calls, as one group, behind this communicator's earlier calls
	// and behind all work queued on the device so far. It may return before they
	// are done, and their buffers must be left alone until Wait.
	Start(ctx context.Context, calls ...Call) error
	// Wait blocks until every started call is done. It fails when the group's
	// timeout passes with no call completing.
	Wait(ctx context.Context) error
	Close() error
}

// Perform starts calls, and waits for them.
func Perform(ctx context.Context, c Communicator, calls ...Call) error {
	if err := c.Start(ctx, calls...); err != nil {
		return err
	}
	return c.Wait(ctx)
}

// Group says who forms a communicator.
type Group struct {
	// Name is unique in the attempt, and prefixes the group's rendezvous keys.
	Name string
	// Members holds the run's ranks that take part, in group order. Errors name
	// these ranks, not indexes in the group.
	Members []int
	// Rank is this rank's index in Members.
	Rank int
	// Timeout bounds the rendezvous, and each later wait for another member.
	Timeout time.Duration
}

// Rendezvous is the key-value space, scoped to an attempt, in which ranks meet.
type Rendezvous interface {
	Put(ctx context.Context, key string, value []byte) error
	// Await returns the keys that start with prefix, as soon as there are count of
	// them. With a count of 0 it returns at once.
	Await(ctx context.Context, prefix string, count int) (map[string][]byte, error)
}

// Fabric is what a back end knows about how its bytes move.
type Fabric = spec.Fabric

// Transport is a back end, bound to one rank's device and rendezvous.
type Transport interface {
	// Join returns once every member has joined.
	Join(ctx context.Context, group Group) (Communicator, error)
	// Chain makes calls that are started on next from now on wait for those
	// started on previous so far, without blocking the host where it can.
	Chain(ctx context.Context, previous, next Communicator) error
	// Fabric describes the communicators joined so far.
	Fabric() Fabric
}
