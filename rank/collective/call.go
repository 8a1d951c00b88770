package collective

import (
	"fmt"

	"ringside/rank/device"
)

var (
	kindNames = [...]string{
		AllReduce: "all_reduce", Reduce: "reduce", Broadcast: "broadcast", AllGather: "all_gather",
		ReduceScatter: "reduce_scatter", AllToAll: "alltoall", Gather: "gather", Scatter: "scatter", SendRecv: "sendrecv",
	}
	opNames = [...]string{Sum: "sum", Prod: "prod", Max: "max", Min: "min", Avg: "avg"}
)

// String is the kind's name in nccl-tests.
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return kindNames[k]
}

// Reduces reports whether calls of this kind use their Op.
func (k Kind) Reduces() bool { return k == AllReduce || k == Reduce || k == ReduceScatter }

// Rooted reports whether calls of this kind use their Root.
func (k Kind) Rooted() bool { return k == Reduce || k == Broadcast || k == Gather || k == Scatter }

// Blocks is how many times Count elements Send and Recv hold, with n ranks, on
// a rank that uses both.
func (k Kind) Blocks(n int) (send, recv int) {
	switch k {
	case AllGather, Gather:
		return 1, n
	case ReduceScatter, Scatter:
		return n, 1
	case AllToAll:
		return n, n
	default:
		return 1, 1
	}
}

// String is the reduction's name in nccl-tests.
func (o Op) String() string {
	if int(o) >= len(opNames) {
		return fmt.Sprintf("op %d", uint8(o))
	}
	return opNames[o]
}

// Ops lists every reduction.
func Ops() []Op { return []Op{Sum, Prod, Max, Min, Avg} }

// IsFloat reports whether t is a floating-point type.
func IsFloat(t device.DType) bool { return t >= device.Float16 }

// Bytes is how much of Send and of Recv the call uses on one of n ranks.
func (c *Call) Bytes(rank, n int) (send, recv int) {
	send, recv = c.Kind.Blocks(n)
	switch c.Kind {
	case Broadcast, Scatter:
		if rank != c.Root {
			send = 0
		}
	case Reduce, Gather:
		if rank != c.Root {
			recv = 0
		}
	case SendRecv:
		if c.To == Nobody {
			send = 0
		}
		if c.From == Nobody {
			recv = 0
		}
	}
	block := c.Count * c.Type.Size()
	return send * block, recv * block
}

// Check returns an error if the call is invalid on the given one of n ranks.
func (c *Call) Check(rank, n int) error {
	switch {
	case c.Kind > SendRecv || c.Type > device.BFloat16 || c.Op > Avg || c.Count < 0:
		return fmt.Errorf("no such call: %v of %d elements of type %d, with %v", c.Kind, c.Count, uint8(c.Type), c.Op)
	case c.Kind.Rooted() && (c.Root < 0 || c.Root >= n):
		return fmt.Errorf("%v: root %d is not one of %d ranks", c.Kind, c.Root, n)
	case c.Kind == SendRecv && (min(c.To, c.From) < Nobody || max(c.To, c.From) >= n):
		return fmt.Errorf("sendrecv: to %d and from %d are not both among %d ranks", c.To, c.From, n)
	}
	if send, recv := c.Bytes(rank, n); c.Send.Len() < send || c.Recv.Len() < recv {
		return fmt.Errorf("%v of %d %v needs buffers of %d and %d bytes, and has %d and %d",
			c.Kind, c.Count, c.Type, send, recv, c.Send.Len(), c.Recv.Len())
	}
	return nil
}
