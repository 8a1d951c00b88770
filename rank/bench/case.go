package bench

import (
	"fmt"

	"ringside/rank/collective"
	"ringside/rank/device"
	"ringside/spec"
)

var kinds = map[spec.Collective]collective.Kind{
	spec.AllReduce: collective.AllReduce, spec.AllGather: collective.AllGather, spec.ReduceScatter: collective.ReduceScatter,
	spec.Reduce: collective.Reduce, spec.Broadcast: collective.Broadcast, spec.AllToAll: collective.AllToAll,
	spec.Gather: collective.Gather, spec.Scatter: collective.Scatter, spec.SendRecv: collective.SendRecv,
	spec.Ring: collective.SendRecv, spec.Transfer: collective.SendRecv,
}

// variant is what stays the same through one pass over the sizes.
type variant struct {
	kind  collective.Kind
	dtype device.DType
	op    collective.Op
	root  int
}

// variantsOf lists the passes of a sweep. Settings that the collective doesn't use add no passes.
func variantsOf(b *spec.Bench, ranks int) ([]variant, error) {
	kind, known := kinds[b.Collective]
	ops := []collective.Op{collective.Sum}
	if kind.Reduces() {
		ops = named(collective.Ops(), b.Op)
	}
	firstRoot, lastRoot := 0, 0
	switch {
	case kind.Rooted() && b.Root < 0:
		lastRoot = ranks - 1
	case kind.Rooted():
		firstRoot = b.Root
		lastRoot = b.Root
	}
	var variants []variant
	for _, dtype := range named(device.DTypes(), b.DType) {
		for _, op := range ops {
			for root := firstRoot; root <= lastRoot; root++ {
				variants = append(variants, variant{kind, dtype, op, root})
			}
		}
	}
	if !known || len(variants) == 0 {
		return nil, &spec.Cause{
			Code:     spec.CauseBadInput,
			Evidence: fmt.Sprintf("this rank program has no benchmark %q of type %q with op %q", b.Collective, b.DType, b.Op),
			Advice:   "Install the server's version of Ringside on this node.",
		}
	}
	return variants, nil
}

func named[T fmt.Stringer](choices []T, name string) []T {
	var chosen []T
	for _, choice := range choices {
		if name == spec.All || name == choice.String() {
			chosen = append(chosen, choice)
		}
	}
	return chosen
}

// rowCase is the operation of one row.
type rowCase struct {
	variant
	ranks int
	count int // as in a Call
}

// blockAlignment is the multiple of bytes to which nccl-tests rounds a rank's block down.
const blockAlignment = 16

func (r *runner) caseOf(v variant, size int64) rowCase {
	c := rowCase{variant: v, ranks: r.ranks, count: int(size) / v.dtype.Size()}
	if c.inBlocks() {
		c.count /= r.ranks
		c.count -= c.count % (blockAlignment / v.dtype.Size())
	}
	return c
}

// inBlocks reports whether the row's size is divided among the ranks.
func (c rowCase) inBlocks() bool {
	send, recv := c.kind.Blocks(2)
	return max(send, recv) > 1
}

func (c rowCase) blockBytes() int { return c.count * c.dtype.Size() }

// bytes is the row's size, which is that of the larger buffer.
func (c rowCase) bytes() int {
	send, recv := c.kind.Blocks(c.ranks)
	return max(send, recv) * c.blockBytes()
}

// busFactor turns algorithm bandwidth into bus bandwidth.
func (c rowCase) busFactor() float64 {
	others := float64(c.ranks-1) / float64(c.ranks)
	switch {
	case c.kind == collective.AllReduce:
		return 2 * others
	case c.inBlocks():
		return others
	default:
		return 1
	}
}

// checkable is false where NCCL does not define the result.
func (c rowCase) checkable(inPlace bool) bool {
	return !inPlace || (c.kind != collective.AllToAll && c.kind != collective.SendRecv)
}

// call builds a row's operation for the given turn. Successive turns move through
// the buffers, so that small sizes are not served only from cache.
func (r *runner) call(c rowCase, inPlace bool, turn int) collective.Call {
	call := collective.Call{Kind: c.kind, Count: c.count, Type: c.dtype, Op: c.op, Root: c.root}
	if c.kind == collective.SendRecv {
		d := r.distance(turn)
		call.To = (r.rank + d) % r.ranks
		call.From = (r.rank + r.ranks - d) % r.ranks
		call.Everyone = true
	}
	size := c.bytes()
	block := c.blockBytes()
	offset := 0
	if size > 0 {
		offset = turn % (r.recv.Len() / size) * size
	}
	from := r.send
	sendAt := offset
	recvAt := offset
	sendBlocks, recvBlocks := c.kind.Blocks(r.ranks)
	if inPlace {
		from = r.recv
		if sendBlocks < recvBlocks {
			sendAt += r.rank * block
		} else if recvBlocks < sendBlocks {
			recvAt += r.rank * block
		}
	}
	call.Send = from.Slice(sendAt, sendBlocks*block)
	call.Recv = r.recv.Slice(recvAt, recvBlocks*block)
	return call
}

// distance is how many ranks ahead a point-to-point message goes. A transfer goes
// to the same local rank on another node. It visits the nodes in turn, and uses
// every copy of the communicator for each.
func (r *runner) distance(turn int) int {
	if nodes := r.Job.Spec.Nodes; r.settings.Collective == spec.Transfer && nodes > 1 {
		return (1 + turn/r.Job.Spec.Comm.Count%(nodes-1)) * r.Job.Spec.RanksPerNode
	}
	return 1
}
