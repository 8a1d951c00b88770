package collective

import (
	"context"
	"fmt"

	"ringside/rank/device"
)

// hierarchy does an all-reduce in three stages: a reduce to each group's leader,
// an all-reduce among the leaders, and a broadcast from each leader. Every other
// kind of call goes to the flat communicator.
type hierarchy struct {
	transport Transport
	memory    device.Memory

	flat, group Communicator
	leaders     Communicator // nil on a rank that leads no group

	last  Communicator  // received the latest calls, which are ordered after all earlier ones
	stage []Call        // kept so that Start does not allocate
	zeros device.Buffer // see spread
}

// zerosBytes is the most that one call of an integer average's last stage carries.
const zerosBytes = 4 << 20

func (h *hierarchy) Rank() int { return h.flat.Rank() }
func (h *hierarchy) Size() int { return h.flat.Size() }

func (h *hierarchy) Start(ctx context.Context, calls ...Call) error {
	for len(calls) > 0 {
		staged, n := calls[0].Kind == AllReduce, 1
		for n < len(calls) && (calls[n].Kind == AllReduce) == staged {
			n++
		}
		var err error
		if staged {
			err = h.allReduce(ctx, calls[:n])
		} else {
			err = h.startOn(ctx, h.flat, calls[:n])
		}
		if err != nil {
			return err
		}
		calls = calls[n:]
	}
	return nil
}

// startOn keeps calls in order across the three communicators.
func (h *hierarchy) startOn(ctx context.Context, c Communicator, calls []Call) error {
	if h.last != nil && h.last != c {
		if err := h.transport.Chain(ctx, h.last, c); err != nil {
			return err
		}
	}
	h.last = c
	return c.Start(ctx, calls...)
}

func (h *hierarchy) allReduce(ctx context.Context, calls []Call) error {
	h.stage = h.stage[:0]
	for _, call := range calls {
		if truncates(call) {
			call.Op = Sum
		}
		call.Kind = Reduce
		call.Root = 0
		h.stage = append(h.stage, call)
	}
	if err := h.startOn(ctx, h.group, h.stage); err != nil {
		return err
	}

	if h.leaders != nil {
		h.stage = h.stage[:0]
		for _, call := range calls {
			call.Send = call.Recv
			h.stage = append(h.stage, call)
		}
		if err := h.startOn(ctx, h.leaders, h.stage); err != nil {
			return err
		}
	}

	h.stage = h.stage[:0]
	for _, call := range calls {
		if err := h.spread(call); err != nil {
			return err
		}
	}
	return h.startOn(ctx, h.group, h.stage)
}

// truncates reports whether a call is an average of integers. Groups have equal sizes, so
// the mean of their means is the overall mean, unless each one is rounded down.
func truncates(call Call) bool { return call.Op == Avg && !IsFloat(call.Type) }

// spread stages the calls that take a leader's result to its group.
//
// For an integer average, the leader holds the total divided by the number of groups.
// It still has to be divided by the group's size: ⌊⌊s/g⌋/k⌋ = ⌊s/gk⌋. Averaging it with
// zeros from the other members both divides and distributes it, without a custom kernel.
func (h *hierarchy) spread(call Call) error {
	call.Send = call.Recv
	if !truncates(call) {
		call.Kind = Broadcast
		call.Root = 0
		h.stage = append(h.stage, call)
		return nil
	}
	if h.leaders == nil && h.zeros.Len() == 0 {
		var err error
		h.zeros, err = h.memory.Alloc(zerosBytes)
		if err != nil {
			return fmt.Errorf("allocate for a hierarchical average: %w", err)
		}
	}
	total := call.Count * call.Type.Size()
	for offset := 0; offset == 0 || offset < total; offset += zerosBytes {
		part, size := call, min(zerosBytes, total-offset)
		part.Count = size / call.Type.Size()
		part.Recv = call.Recv.Slice(offset, size)
		part.Send = part.Recv
		if h.leaders == nil {
			part.Send = h.zeros.Slice(0, size)
		}
		h.stage = append(h.stage, part)
	}
	return nil
}

func (h *hierarchy) Wait(ctx context.Context) error {
	// Wait for each communicator, because only it can report its own failure. The
	// leaders' calls run between two of the group's, so wait for the group last.
	for _, c := range [...]Communicator{h.flat, h.leaders, h.group} {
		if c == nil {
			continue
		}
		if err := c.Wait(ctx); err != nil {
			return err
		}
	}
	h.last = nil
	return nil
}

func (h *hierarchy) Close() error {
	parts := []Communicator{h.flat, h.group}
	if h.leaders != nil {
		parts = append(parts, h.leaders)
	}
	return closeAll(parts)
}
