package host

import (
	"context"
	"fmt"
	"slices"

	"ringside/rank/collective"
)

// sendRecv performs the point-to-point calls of one group. They progress together,
// since a peer may have listed its own in another order.
func (c *communicator) sendRecv(ctx context.Context, calls []collective.Call) error {
	if err := c.sendToSelf(calls); err != nil {
		return err
	}
	// Reserve room for all transfers, so that the pointers between them stay valid.
	c.transfers = slices.Grow(c.transfers[:0], 2*len(calls))
	for i := range calls {
		if call := &calls[i]; call.Kind == collective.SendRecv {
			c.signature = sign(call, 0)
			out, in := c.buffers(call)
			c.plan(c.other(call.To), out, c.other(call.From), in, nil)
		}
	}
	for i := range c.transfers {
		t := &c.transfers[i]
		for j := i - 1; j >= 0 && t.after == nil; j-- {
			if earlier := &c.transfers[j]; earlier.peer == t.peer && earlier.sending == t.sending {
				t.after = earlier
			}
		}
	}
	return c.run(ctx, c.transfers)
}

// other is peer, or Nobody if it is this rank.
func (c *communicator) other(peer int) int {
	if peer == c.rank {
		return collective.Nobody
	}
	return peer
}

// sendToSelf pairs this rank's sends to itself with its receives from itself, in order.
func (c *communicator) sendToSelf(calls []collective.Call) error {
	for send, recv := 0, 0; ; send, recv = send+1, recv+1 {
		for send < len(calls) && (calls[send].Kind != collective.SendRecv || calls[send].To != c.rank) {
			send++
		}
		for recv < len(calls) && (calls[recv].Kind != collective.SendRecv || calls[recv].From != c.rank) {
			recv++
		}
		if send == len(calls) && recv == len(calls) {
			return nil
		}
		if send == len(calls) || recv == len(calls) || sign(&calls[send], 0) != sign(&calls[recv], 0) {
			return fmt.Errorf("sendrecv: what rank %d sends to itself is not what it receives in the same group", c.group.Members[c.rank])
		}
		out, _ := c.buffers(&calls[send])
		_, in := c.buffers(&calls[recv])
		move(in, out)
	}
}
