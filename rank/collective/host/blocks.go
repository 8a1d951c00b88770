package host

import "context"

// These calls have a block for each rank. Even an empty block is sent, so that
// ranks that disagree about the count find out.

func (c *communicator) allGather(ctx context.Context, send, recv []byte) error {
	next, previous := c.wrap(c.rank+1), c.wrap(c.rank-1)
	for offset := 0; offset == 0 || offset < len(send); offset += c.pieceBytes {
		out := clip(send, offset, c.pieceBytes)
		move(clip(c.block(recv, c.rank), offset, c.pieceBytes), out)
		for step := 1; step < c.size; step++ {
			in := clip(c.block(recv, c.wrap(c.rank-step)), offset, c.pieceBytes)
			if err := c.exchange(ctx, next, out, previous, in, nil); err != nil {
				return err
			}
			out = in
		}
	}
	return nil
}

// reduceScatter starts each block just after its owner, and passes it round the ring.
func (c *communicator) reduceScatter(ctx context.Context, send, recv []byte, end finalizer) error {
	next, previous := c.wrap(c.rank+1), c.wrap(c.rank-1)
	// One partial total is sent while the next is made.
	partials := grow(&c.scratch, 2*c.pieceBytes)
	for offset := 0; offset == 0 || offset < len(recv); offset += c.pieceBytes {
		out := clip(c.block(send, previous), offset, c.pieceBytes)
		for step := 2; step <= c.size; step++ {
			own := clip(c.block(send, c.wrap(c.rank-step)), offset, c.pieceBytes)
			in := partials[step%2*c.pieceBytes:][:len(own)]
			if step == c.size {
				in = clip(recv, offset, c.pieceBytes)
			}
			if err := c.exchange(ctx, next, out, previous, in, own); err != nil {
				return err
			}
			out = in
		}
		end.apply(out)
	}
	return nil
}

// allToAll pairs the ranks differently in each step. A pair swaps blocks that have
// the same index in Send and Recv, so the algorithm also works in place.
func (c *communicator) allToAll(ctx context.Context, send, recv []byte) error {
	for step := range c.size {
		peer := c.wrap(step - c.rank)
		out, in := c.block(send, peer), c.block(recv, peer)
		if peer == c.rank {
			move(in, out)
		} else if err := c.exchange(ctx, peer, out, peer, in, nil); err != nil {
			return err
		}
	}
	return nil
}

func (c *communicator) gather(ctx context.Context, send, recv []byte, root int) error {
	if c.rank != root {
		return c.send(ctx, root, send)
	}
	move(c.block(recv, root), send)
	for step := 1; step < c.size; step++ {
		peer := c.wrap(root + step)
		if err := c.receive(ctx, peer, c.block(recv, peer), nil); err != nil {
			return err
		}
	}
	return nil
}

func (c *communicator) scatter(ctx context.Context, send, recv []byte, root int) error {
	if c.rank != root {
		return c.receive(ctx, root, recv, nil)
	}
	for step := 1; step < c.size; step++ {
		peer := c.wrap(root + step)
		if err := c.send(ctx, peer, c.block(send, peer)); err != nil {
			return err
		}
	}
	move(recv, c.block(send, root))
	return nil
}
