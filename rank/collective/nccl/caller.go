//go:build cuda

package nccl

import (
	"runtime"
	"sync/atomic"
	"time"

	"ringside/rank/device/cuda"
)

// caller makes NCCL's blocking calls on a thread of its own, so that the rank can
// give up on one. NCCL's non-blocking mode would do as much, but it starts and
// joins a thread for every operation, and a sweep's small sizes would time that.
type caller struct {
	wake chan struct{}
	busy atomic.Bool // while it is set, the fields below are the thread's
	call func() error
	err  error
}

// startCaller's thread ends with the device, unless it is in a call that never returns.
func startCaller(d *cuda.Device) *caller {
	c := &caller{wake: make(chan struct{}, 1)}
	// After a call the thread stays awake, if it has a core to itself, so that the
	// next of a series does not wait for the kernel to wake it.
	var linger time.Duration
	if runtime.NumCPU() >= 2*d.Visible() {
		linger = time.Millisecond
	}
	d.BeforeClose(func() { close(c.wake) })
	go func() {
		unbound := d.Bind()
		for range c.wake {
			for pace := cuda.NewPace(); c.busy.Load() || pace.Waited() < linger; pace.Pause() {
				if !c.busy.Load() {
					continue
				}
				c.err = unbound
				if c.err == nil {
					c.err = c.call()
				}
				c.busy.Store(false)
				pace = cuda.NewPace()
			}
		}
	}()
	return c
}

// begin starts a call. The one before has returned.
func (c *caller) begin(call func() error) {
	c.call = call
	c.busy.Store(true)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// returned reports whether the latest call has, and with what.
func (c *caller) returned() (bool, error) {
	if c.busy.Load() {
		return false, nil
	}
	return true, c.err
}
