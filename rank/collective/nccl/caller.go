//go:build cuda

package nccl

import (
	"runtime"
	"sync/atomic"
	"time"

	"ringside/rank/device/cuda"
)

// caller makes NCCL's blocking calls on a dedicated thread, so that the rank can abandon
// one. NCCL's non-blocking mode would allow that too, but it starts and joins a thread
// for every operation, which would dominate a sweep's small sizes.
type caller struct {
	wake chan struct{}
	busy atomic.Bool // while it is set, the thread owns the fields below
	call func() error
	err  error
}

// startCaller starts the thread. It ends when the device closes, unless it is stuck in a call.
func startCaller(d *cuda.Device) *caller {
	c := &caller{wake: make(chan struct{}, 1)}
	// If the thread has a core to itself, it stays awake after a call, so that the
	// next call doesn't wait for the kernel to wake it.
	var linger time.Duration
	if runtime.NumCPU() >= 2*d.Visible() {
		linger = time.Millisecond
	}
	d.BeforeClose(func() { close(c.wake) })
	go func() {
		bindErr := d.Bind()
		for range c.wake {
			for pace := cuda.NewPace(); c.busy.Load() || pace.Waited() < linger; pace.Pause() {
				if !c.busy.Load() {
					continue
				}
				if bindErr != nil {
					c.err = bindErr
				} else {
					c.err = c.call()
				}
				c.busy.Store(false)
				pace = cuda.NewPace()
			}
		}
	}()
	return c
}

// begin starts a call. The previous call must have returned.
func (c *caller) begin(call func() error) {
	c.call = call
	c.busy.Store(true)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// returned reports whether the latest call has returned, and its error.
func (c *caller) returned() (bool, error) {
	if c.busy.Load() {
		return false, nil
	}
	return true, c.err
}
