package host

import (
	"context"
	"math/bits"
)

// smallBytes is the size up to which the number of steps matters more than the
// number of bytes that each moves.
const smallBytes = 8 << 10

// allReduceByDoubling takes log n steps. In each, pairs of ranks swap their partial results.
// Ranks beyond the largest power of two hand their data to a rank below it.
func (c *communicator) allReduceByDoubling(ctx context.Context, send, recv []byte, end finalizer) error {
	paired := 1 << (bits.Len(uint(c.size)) - 1)
	if c.rank >= paired {
		if err := c.send(ctx, c.rank-paired, send); err != nil {
			return err
		}
		return c.receive(ctx, c.rank-paired, recv, nil)
	}

	own, extra := send, c.rank+paired
	if extra < c.size {
		if err := c.receive(ctx, extra, recv, send); err != nil {
			return err
		}
		own = recv
	}
	theirs := grow(&c.scratch, len(recv))
	for bit := 1; bit < paired; bit <<= 1 {
		peer := c.rank ^ bit
		if err := c.exchange(ctx, peer, own, peer, theirs, nil); err != nil {
			return err
		}
		// Both ranks put the lower rank's operand first, so that they agree even on the sign of a zero.
		if c.rank < peer {
			c.combine(recv, own, theirs)
		} else {
			c.combine(recv, theirs, own)
		}
		own = recv
	}
	end.apply(recv)
	if extra < c.size {
		return c.send(ctx, extra, recv)
	}
	return nil
}

// allReduceByRing moves the fewest bytes. It works on one piece per rank at a time. Each
// piece goes around the ring once to be reduced, and once more to be distributed.
func (c *communicator) allReduceByRing(ctx context.Context, send, recv []byte, end finalizer) error {
	next, previous := c.wrap(c.rank+1), c.wrap(c.rank-1)
	// An element's block decides where its sum starts, and so how it rounds. It must not depend on the
	// piece size, which varies with the fabric: a run gives the same bits however its ranks are placed.
	block := (len(recv) + c.size*cacheLine - 1) / (c.size * cacheLine) * cacheLine
	for offset := 0; offset < block; offset += c.pieceBytes {
		size := min(c.pieceBytes, block-offset)

		i := c.rank
		out := clip(send, offset+i*block, size)
		for step := range 2 * (c.size - 1) {
			i = c.wrap(i - 1)
			in := clip(recv, offset+i*block, size)
			var operand []byte
			if step < c.size-1 {
				operand = clip(send, offset+i*block, size)
			}
			if err := c.exchange(ctx, next, out, previous, in, operand); err != nil {
				return err
			}
			if step == c.size-2 {
				end.apply(in)
			}
			out = in
		}
	}
	return nil
}
