//go:build linux && cgo

package libnccl

// #include <stdlib.h>
// #include "api.h"
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// Comm is a communicator. Init, Start, Finalize and Destroy need a thread that has the
// GPU open, and may block for as long as a peer is late. NCCL_COMM_BLOCKING=0 makes
// them return early, so after each call, poll Ready until it is true.
type Comm struct {
	lib        *Library
	slot       *unsafe.Pointer // C memory, where NCCL writes the handle; nil once destroyed
	rank, size int
}

// NewComm is a communicator that has yet to join its group.
func (l *Library) NewComm(rank, size int) *Comm {
	return &Comm{lib: l, slot: (*unsafe.Pointer)(C.calloc(1, C.size_t(unsafe.Sizeof(uintptr(0))))), rank: rank, size: size}
}

// Init joins the group. After an error the communicator must still be aborted.
func (c *Comm) Init(what string, id []byte) error {
	if len(id) != C.sizeof_unique_id {
		return fmt.Errorf("%s: the id has %d bytes, and NCCL's have %d", what, len(id), C.sizeof_unique_id)
	}
	return c.lib.check(what, C.init_rank(c.lib.commInitRank, c.slot, C.int(c.size), (*C.unique_id)(unsafe.Pointer(&id[0])), C.int(c.rank)))
}

func (c *Comm) handle() unsafe.Pointer {
	if c.slot == nil {
		return nil
	}
	return C.load_handle(c.slot)
}

// Ready reports whether NCCL has finished with the last call. For Start, that means its work
// is on the stream. Ready also returns that work's asynchronous errors, described by what.
func (c *Comm) Ready(what string) (bool, error) {
	handle := c.handle()
	if handle == nil {
		return c.slot == nil, nil
	}
	result := C.async_error(c.lib.commGetAsyncError, handle)
	return result == success, c.lib.check(what, result)
}

// Start issues calls, which have been checked, on a stream as one group.
func (c *Comm) Start(what string, stream unsafe.Pointer, calls []collective.Call) error {
	result := C.call_void(c.lib.groupStart)
	if result != success {
		return c.lib.check(what, result)
	}
	g := group{Comm: c, handle: c.handle(), stream: stream}
	for i := range calls {
		g.add(&calls[i])
	}
	// Always end the group, or NCCL would treat the abort as part of it.
	return c.lib.check(what, cmp.Or(g.failure, C.call_void(c.lib.groupEnd)))
}

// group is the calls between ncclGroupStart and ncclGroupEnd.
type group struct {
	*Comm
	handle, stream unsafe.Pointer
	failure        C.int // the first failure
}

func (g *group) note(result C.int) {
	if result != inProgress {
		g.failure = cmp.Or(g.failure, result)
	}
}

func (g *group) add(call *collective.Call) {
	if call.Count == 0 {
		return
	}
	l := g.lib
	count := C.size_t(call.Count)
	dtype := C.int(call.Type)
	send := C.uintptr_t(call.Send.Addr())
	recv := C.uintptr_t(call.Recv.Addr())
	switch call.Kind {
	case collective.AllReduce:
		g.note(C.call_with(l.allReduce, send, recv, count, dtype, C.int(call.Op), g.handle, g.stream))
	case collective.ReduceScatter:
		g.note(C.call_with(l.reduceScatter, send, recv, count, dtype, C.int(call.Op), g.handle, g.stream))
	case collective.Reduce:
		g.note(C.call_reduce(l.reduce, send, recv, count, dtype, C.int(call.Op), C.int(call.Root), g.handle, g.stream))
	case collective.Broadcast:
		g.note(C.call_with(l.broadcast, send, recv, count, dtype, C.int(call.Root), g.handle, g.stream))
	case collective.AllGather:
		g.note(C.call_plain(l.allGather, send, recv, count, dtype, g.handle, g.stream))
	default:
		g.addMessages(call)
	}
}

// addMessages builds, from sends and receives, the kinds that NCCL 2.18 has no function for.
func (g *group) addMessages(call *collective.Call) {
	message := func(function unsafe.Pointer, buffer device.Buffer, block, peer int) {
		if peer != collective.Nobody {
			at := buffer.Addr() + uintptr(block*call.Count*call.Type.Size())
			g.note(C.call_peer(function, C.uintptr_t(at), C.size_t(call.Count), C.int(call.Type), C.int(peer), g.handle, g.stream))
		}
	}
	everyone := func(function unsafe.Pointer, buffer device.Buffer) {
		for peer := range g.size {
			message(function, buffer, peer, peer)
		}
	}
	switch call.Kind {
	case collective.AllToAll:
		everyone(g.lib.send, call.Send)
		everyone(g.lib.recv, call.Recv)
	case collective.Gather:
		message(g.lib.send, call.Send, 0, call.Root)
		if g.rank == call.Root {
			everyone(g.lib.recv, call.Recv)
		}
	case collective.Scatter:
		if g.rank == call.Root {
			everyone(g.lib.send, call.Send)
		}
		message(g.lib.recv, call.Recv, 0, call.Root)
	default:
		message(g.lib.send, call.Send, 0, call.To)
		message(g.lib.recv, call.Recv, 0, call.From)
	}
}

// Finalize flushes what the communicator has sent. Destroy follows it.
func (c *Comm) Finalize(what string) error {
	return c.lib.check(what, C.call_pointer(c.lib.commFinalize, c.handle()))
}

// Destroy frees a communicator that has been finalized.
func (c *Comm) Destroy(what string) error {
	handle := c.handle()
	C.free(unsafe.Pointer(c.slot))
	c.slot = nil
	return c.lib.check(what, C.call_pointer(c.lib.commDestroy, handle))
}

// Abort ends the communicator's kernels and frees it. Any thread may call it,
// with no other call under way, and it may block. The slot is not freed: NCCL may not have written it yet.
func (c *Comm) Abort() {
	if handle := c.handle(); handle != nil {
		C.call_pointer(c.lib.commAbort, handle)
	}
}
