package host

import (
	"context"

	"ringside/rank/collective"
)

// family returns this rank's parent and children in a tree, or Nobody where there is none.
// Small calls use a binary tree, which is shallow. Large calls use a chain, in which
// no rank handles a byte twice and the pieces are pipelined.
func (c *communicator) family(root, bytes int) (parent int, children [2]int) {
	fan := 1
	if bytes <= smallBytes {
		fan = len(children)
	}
	place := c.wrap(c.rank - root)
	parent = collective.Nobody
	children = [2]int{collective.Nobody, collective.Nobody}
	if place > 0 {
		parent = c.wrap(root + (place-1)/fan)
	}
	for i := range fan {
		if child := place*fan + 1 + i; child < c.size {
			children[i] = c.wrap(root + child)
		}
	}
	return parent, children
}

func (c *communicator) broadcast(ctx context.Context, send, recv []byte, root int) error {
	parent, children := c.family(root, len(recv))
	for offset := 0; offset == 0 || offset < len(recv); offset += c.pieceBytes {
		piece := clip(recv, offset, c.pieceBytes)
		if c.rank == root {
			move(piece, clip(send, offset, c.pieceBytes))
		} else if err := c.receive(ctx, parent, piece, nil); err != nil {
			return err
		}
		for _, child := range children {
			if err := c.send(ctx, child, piece); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *communicator) reduce(ctx context.Context, send, recv []byte, root int, end finalizer) error {
	parent, children := c.family(root, len(send))
	for offset := 0; offset == 0 || offset < len(send); offset += c.pieceBytes {
		own := clip(send, offset, c.pieceBytes)
		total := clip(recv, offset, c.pieceBytes)
		if c.rank != root {
			total = grow(&c.scratch, len(own))
		}
		for _, child := range children {
			if child == collective.Nobody {
				break
			}
			if err := c.receive(ctx, child, total, own); err != nil {
				return err
			}
			own = total
		}
		if c.rank == root {
			end.apply(total)
		} else if err := c.send(ctx, parent, own); err != nil {
			return err
		}
	}
	return nil
}
