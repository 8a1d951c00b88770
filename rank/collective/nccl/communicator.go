//go:build cuda

package nccl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ringside/rank/collective"
	"ringside/rank/collective/nccl/libnccl"
	"ringside/rank/device/cuda"
	"ringside/spec"
)

// A stream only reports whether all of its work is done. To tell a long queue from a
// stuck one, we record a mark now and then: rarely enough not to affect a benchmark,
// and often enough that a working link always reaches the next one within the timeout.
const (
	markEveryCalls = 256
	markEveryBytes = 256 << 20
	maxMarks       = 64
)

type communicator struct {
	transport *Transport
	group     collective.Group
	comm      *libnccl.Comm
	stream    *cuda.Stream

	doing string                          // the latest operation, as error messages describe it
	runs  [collective.SendRecv + 1]string // that description for each kind of call

	calls   []collective.Call // the latest group, which issue gives to NCCL
	issue   func() error      // made once, so that Start does not allocate
	calling bool              // a call into NCCL is in progress on the caller's thread

	marks                        []cuda.Mark // not yet passed, oldest first
	unmarkedCalls, unmarkedBytes int
}

func (c *communicator) Rank() int { return c.group.Rank }
func (c *communicator) Size() int { return len(c.group.Members) }

func (c *communicator) Start(ctx context.Context, calls ...collective.Call) error {
	if c.transport.err != nil || len(calls) == 0 {
		return c.transport.err
	}
	return c.transport.fail(c.start(ctx, calls))
}

func (c *communicator) start(ctx context.Context, calls []collective.Call) error {
	if err := c.mark(ctx); err != nil {
		return err
	}
	for i := range calls {
		if err := calls[i].Check(c.Rank(), c.Size()); err != nil {
			return err
		}
		send, recv := calls[i].Bytes(c.Rank(), c.Size())
		c.unmarkedCalls++
		c.unmarkedBytes += max(send, recv)
	}
	if err := c.stream.Follow(c.transport.device.Stream()); err != nil {
		return err
	}
	c.doing = c.runs[calls[0].Kind]
	c.calls = append(c.calls[:0], calls...)
	c.stream.Queued()
	// Until this returns the kernel is not on the stream: an event would miss it,
	// and ranks could launch two communicators' kernels in different orders.
	return c.call(ctx, c.group.Timeout, c.issue)
}

// call returns once NCCL is done with a call, or when that has taken too long.
func (c *communicator) call(ctx context.Context, timeout time.Duration, call func() error) error {
	caller := c.transport.caller
	c.calling = true
	caller.begin(call)
	if err := c.poll(ctx, timeout, caller.returned); err != nil {
		return err
	}
	c.calling = false
	return c.poll(ctx, timeout, c.ready)
}

func (c *communicator) mark(ctx context.Context) error {
	if c.unmarkedCalls < markEveryCalls && c.unmarkedBytes < markEveryBytes {
		return nil
	}
	c.unmarkedCalls = 0
	c.unmarkedBytes = 0
	if err := c.poll(ctx, c.group.Timeout, func() (bool, error) { return len(c.marks) < maxMarks, nil }); err != nil {
		return err
	}
	mark, err := c.stream.Mark()
	if err != nil {
		return err
	}
	c.marks = append(c.marks, mark)
	return nil
}

func (c *communicator) Wait(ctx context.Context) error {
	if c.transport.err != nil {
		return c.transport.err
	}
	if err := c.poll(ctx, c.group.Timeout, c.stream.Idle); err != nil {
		return c.transport.fail(err)
	}
	c.unmarkedCalls = 0
	c.unmarkedBytes = 0
	// A kernel that NCCL aborted also leaves the stream idle, but with wrong buffers.
	_, err := c.watch()
	return c.transport.fail(err)
}

// Time makes one call, and returns its seconds by the GPU's own clock.
func (c *communicator) Time(ctx context.Context, call collective.Call) (float64, error) {
	return c.stream.Time(func() error { return c.Start(ctx, call) }, func() error { return c.Wait(ctx) })
}

func (c *communicator) ready() (bool, error) {
	if c.calling {
		return false, nil
	}
	return c.comm.Ready(c.doing)
}

// poll waits until done reports true, any communicator fails, or none has made progress for the timeout.
func (c *communicator) poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) error {
	var movedAt time.Duration
	for pace := cuda.NewPace(); ; pace.Pause() {
		if finished, err := done(); finished || err != nil {
			return err
		}
		moved, err := c.watch()
		switch {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case moved:
			movedAt = pace.Waited()
		case pace.Waited()-movedAt > timeout:
			return c.timedOut(timeout)
		}
	}
}

// watch looks at every communicator, since this one's stream may be waiting for
// another's. It reports whether any of them passed a mark.
func (c *communicator) watch() (moved bool, err error) {
	for _, other := range c.transport.open {
		if _, err := other.ready(); err != nil {
			return false, err
		}
		for len(other.marks) > 0 {
			passed, err := other.marks[0].Passed()
			if passed {
				err = other.marks[0].Close()
			}
			if err != nil {
				return false, err
			}
			if !passed {
				break
			}
			other.marks = slices.Delete(other.marks, 0, 1)
			moved = true
		}
	}
	return moved, nil
}

func (c *communicator) timedOut(timeout time.Duration) error {
	evidence := fmt.Sprintf("NCCL did not %s in %v", c.doing, spec.Duration(timeout))
	if others := slices.Delete(slices.Clone(c.group.Members), c.Rank(), c.Rank()+1); len(others) > 0 {
		evidence += ", with " + collective.NameRanks(others)
	}
	return &spec.Cause{
		Code:     spec.CauseCollectiveTimeout,
		Evidence: evidence,
		Advice: "NCCL does not say which rank is late: look for one whose log has no such timeout. " +
			"If all have it, suspect the network; if a rank is only slow, raise comm.timeout.",
	}
}

var errClosedEarly = errors.New("a communicator was closed with calls unfinished")

// Close aborts the communicator if it cannot close it cleanly. That is not an error:
// the awaited calls are done, and a peer that left first is no reason to fail a run.
func (c *communicator) Close() error {
	t := c.transport
	if !slices.Contains(t.open, c) {
		return nil
	}
	if t.fail(c.leave()) != nil {
		return nil //nolint:nilerr // see above
	}
	t.open = slices.DeleteFunc(t.open, func(other *communicator) bool { return other == c })
	t.lib.Log.Flush()
	return c.stream.Close()
}

func (c *communicator) leave() error {
	if idle, _ := c.stream.Idle(); !idle {
		return errClosedEarly
	}
	c.doing = "close " + c.group.Name
	for _, step := range []func(string) error{c.comm.Finalize, c.comm.Destroy} {
		if err := c.call(context.Background(), leaveTimeout, func() error { return step(c.doing) }); err != nil {
			return err
		}
	}
	return nil
}
