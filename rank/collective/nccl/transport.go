//go:build cuda

package nccl

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"ringside/rank/collective"
	"ringside/rank/collective/nccl/libnccl"
	"ringside/rank/device/cuda"
	"ringside/spec"
)

// leaveTimeout bounds the closing or aborting of a communicator. NCCL can block
// in either when a peer or a GPU is gone, and the process is about to end anyway.
const leaveTimeout = 10 * time.Second

// Transport implements [collective.Transport]. It is used by the goroutine that opened its device.
type Transport struct {
	lib        *libnccl.Library
	device     *cuda.Device
	caller     *caller
	rendezvous collective.Rendezvous
	open       []*communicator
	err        error // the failure that ended every communicator
}

// New loads NCCL. What the user asked it to print goes to log.
func New(d *cuda.Device, rendezvous collective.Rendezvous, log io.Writer) (*Transport, error) {
	lib, err := libnccl.Load(log)
	if err != nil {
		return nil, err
	}
	return &Transport{lib: lib, device: d, caller: startCaller(d), rendezvous: rendezvous}, nil
}

// Join implements [collective.Transport].
func (t *Transport) Join(ctx context.Context, group collective.Group) (collective.Communicator, error) {
	if t.err != nil {
		return nil, t.err
	}
	id, err := collective.Meet(ctx, t.rendezvous, group, t.lib.UniqueID)
	if err != nil {
		return nil, err
	}
	// Its own stream lets a communicator overlap with the device's work and with other communicators.
	stream, err := cuda.NewStream()
	if err != nil {
		return nil, err
	}
	c := &communicator{transport: t, group: group, stream: stream, comm: t.lib.NewComm(group.Rank, len(group.Members)), doing: "join " + group.Name}
	c.issue = func() error { return c.comm.Start(c.doing, stream.Handle(), c.calls) }
	t.open = append(t.open, c)
	if err := c.call(ctx, group.Timeout, func() error { return c.comm.Init(c.doing, id) }); err != nil {
		return nil, t.fail(err)
	}
	for kind := range c.runs {
		c.runs[kind] = fmt.Sprintf("finish %v on %s", collective.Kind(kind), group.Name)
	}
	return c, nil
}

// Chain implements [collective.Transport]. The host does not wait.
func (t *Transport) Chain(_ context.Context, previous, next collective.Communicator) error {
	if t.err != nil {
		return t.err
	}
	return t.fail(next.(*communicator).stream.Follow(previous.(*communicator).stream))
}

// Fabric implements [collective.Transport]. NCCL connects two ranks when a call
// first needs it to, so GPUDirect may be unknown until then.
func (t *Transport) Fabric() collective.Fabric {
	network, gpuDirect := t.lib.Log.Network()
	return collective.Fabric{Transport: spec.TransportNCCL, Library: t.lib.Version, Network: network, GPUDirect: gpuDirect}
}

// Failed reports whether the process can no longer make communicators. A failure while closing one shows only here.
func (t *Transport) Failed() bool { return t.err != nil }

// fail aborts every communicator, since the streams of the others may be waiting
// for the one that failed. It returns err, and does nothing if that is nil.
func (t *Transport) fail(err error) error {
	if err == nil {
		return nil
	}
	// Abort them concurrently: an abort frees memory, which waits for the others' kernels to end.
	// If a call is stuck, an abort would free memory that it still uses, so leave that to process exit.
	var aborts sync.WaitGroup
	if returned, _ := t.caller.returned(); returned {
		for _, c := range t.open {
			aborts.Go(func() {
				_ = t.device.Bind() // without it NCCL opens the first GPU, but the abort still works
				c.comm.Abort()
			})
		}
	}
	// An abort makes the peers fail, which gets this rank stopped. So wait for the aborts
	// only at the very end, after the rank has reported the real failure.
	t.device.BeforeClose(func() {
		aborted := make(chan struct{})
		go func() {
			aborts.Wait()
			close(aborted)
		}()
		select {
		case <-aborted:
		case <-time.After(leaveTimeout): // nothing can interrupt a call into C
		}
		t.lib.Log.Flush()
	})
	t.open = nil
	t.err = err
	return err
}
