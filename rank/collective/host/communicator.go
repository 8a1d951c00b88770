package host

import (
	"context"
	"errors"
	"math/bits"

	"ringside/rank/collective"
	"ringside/rank/collective/reduce"
	"ringside/rank/device"
)

// A large call is cut into pieces, so that what one step writes is still in the
// core's cache when the next sends it. A network needs larger ones to hide its latency.
const (
	memoryPieceBytes  = 256 << 10
	networkPieceBytes = 2 << 20
)

var errClosed = errors.New("the communicator is closed")

type communicator struct {
	stepper
	rank, size int
	pieceBytes int // the same on every member
	failure    error

	sequence uint32 // collectives so far
	// State of the current call.
	signature signature
	combine   reduce.Func

	// These are kept between calls, so that a call does not allocate.
	transfers       []transfer
	scratch, scaled []byte
}

func newCommunicator(m *mesh) *communicator {
	c := &communicator{stepper: stepper{mesh: m}, rank: m.group.Rank, size: len(m.endpoints), pieceBytes: memoryPieceBytes}
	for peer := range c.size {
		if !m.sharesMemory(peer) {
			c.pieceBytes = networkPieceBytes
		}
	}
	return c
}

func (c *communicator) Rank() int { return c.rank }
func (c *communicator) Size() int { return c.size }

func (c *communicator) Start(ctx context.Context, calls ...collective.Call) error {
	if c.failure != nil {
		return c.failure
	}
	c.failure = c.perform(ctx, calls)
	if c.failure != nil {
		_ = c.close() // so that the peers fail now, and not at their deadline
	}
	return c.failure
}

func (c *communicator) Wait(context.Context) error { return c.failure }

func (c *communicator) Close() error {
	c.failure = errClosed
	return c.close()
}

func (c *communicator) perform(ctx context.Context, calls []collective.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	pointToPoint := false
	for i := range calls {
		call := &calls[i]
		if err := call.Check(c.rank, c.size); err != nil {
			return err
		}
		if call.Kind == collective.SendRecv {
			pointToPoint = true
		} else if err := c.collect(ctx, call); err != nil {
			return err
		}
	}
	if pointToPoint {
		return c.sendRecv(ctx, calls)
	}
	return nil
}

// buffers is the bytes that a call uses on this rank.
func (c *communicator) buffers(call *collective.Call) (send, recv []byte) {
	sendBytes, recvBytes := call.Bytes(c.rank, c.size)
	return call.Send.Bytes()[:sendBytes], call.Recv.Bytes()[:recvBytes]
}

// collect performs a call that every member makes.
func (c *communicator) collect(ctx context.Context, call *collective.Call) error {
	send, recv := c.buffers(call)
	if c.size == 1 {
		move(recv, send)
		return nil
	}
	c.sequence++
	c.signature = sign(call, c.sequence)
	switch call.Kind {
	case collective.Broadcast:
		return c.broadcast(ctx, send, recv, call.Root)
	case collective.AllGather:
		return c.allGather(ctx, send, recv)
	case collective.AllToAll:
		return c.allToAll(ctx, send, recv)
	case collective.Gather:
		return c.gather(ctx, send, recv, call.Root)
	case collective.Scatter:
		return c.scatter(ctx, send, recv, call.Root)
	}

	c.combine = reduce.For(call.Type, call.Op)
	end := finalizer{dtype: call.Type, divisor: 1}
	if call.Op == collective.Avg {
		end.divisor = float64(c.size)
		if call.Type == device.Float16 {
			// A sum of halves overflows long before their mean does. Dividing them
			// first by a power of two prevents that, and rounds no normal number.
			first := float64(int(1) << bits.Len(uint(c.size-1)))
			reduce.Divide(call.Type, grow(&c.scaled, len(send)), send, first)
			send = c.scaled[:len(send)]
			end.divisor /= first
		}
	}
	switch {
	case call.Kind == collective.Reduce:
		return c.reduce(ctx, send, recv, call.Root, end)
	case call.Kind == collective.ReduceScatter:
		return c.reduceScatter(ctx, send, recv, end)
	case len(send) <= smallBytes:
		return c.allReduceByDoubling(ctx, send, recv, end)
	default:
		return c.allReduceByRing(ctx, send, recv, end)
	}
}

// finalizer is the last step of a reduction: the division of an average.
type finalizer struct {
	dtype   device.DType
	divisor float64
}

func (e finalizer) apply(total []byte) {
	if e.divisor != 1 {
		reduce.Divide(e.dtype, total, total, e.divisor)
	}
}

// exchange is a step of the current call: it sends out to one peer while it
// receives in from another. Either may be Nobody. With an operand, in becomes the
// operand combined with what arrives.
func (c *communicator) exchange(ctx context.Context, to int, out []byte, from int, in, operand []byte) error {
	c.transfers = c.transfers[:0]
	c.plan(to, out, from, in, operand)
	return c.run(ctx, c.transfers)
}

// plan adds an exchange to the next step.
func (c *communicator) plan(to int, out []byte, from int, in, operand []byte) {
	if to != collective.Nobody {
		c.transfers = append(c.transfers, transfer{peer: to, sending: true, signature: c.signature, data: out})
	}
	if from == collective.Nobody {
		return
	}
	c.transfers = append(c.transfers, transfer{peer: from, signature: c.signature, data: in, operand: operand})
	last := len(c.transfers) - 1
	if len(operand) > 0 {
		c.transfers[last].combine = c.combine
	}
	if to != collective.Nobody && same(in, out) {
		c.transfers[last].behind = &c.transfers[last-1]
	}
}

func (c *communicator) send(ctx context.Context, to int, out []byte) error {
	return c.exchange(ctx, to, out, collective.Nobody, nil, nil)
}

func (c *communicator) receive(ctx context.Context, from int, in, operand []byte) error {
	return c.exchange(ctx, collective.Nobody, nil, from, in, operand)
}

// wrap reduces i, which is at least -size, to an index in the ring.
func (c *communicator) wrap(i int) int { return (i + c.size) % c.size }

// block is the i'th of a buffer's equal parts, one for each member.
func (c *communicator) block(b []byte, i int) []byte {
	size := len(b) / c.size
	return b[i*size : (i+1)*size]
}

// clip is the part of b that lies within size bytes from offset.
func clip(b []byte, offset, size int) []byte { return b[min(offset, len(b)):min(offset+size, len(b))] }

func same(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

// move copies, unless the call is in place.
func move(dst, src []byte) {
	if !same(dst, src) {
		copy(dst, src)
	}
}

// grow returns the first size bytes of a kept buffer, replacing it if it is shorter.
func grow(kept *[]byte, size int) []byte {
	if len(*kept) < size {
		*kept = aligned(size)
	}
	return (*kept)[:size]
}
