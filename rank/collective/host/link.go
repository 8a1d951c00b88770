package host

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"ringside/rank/collective"
	"ringside/rank/collective/reduce"
	"ringside/rank/device"
)

// link carries messages, in order, both ways between two ranks. No method blocks.
type link interface {
	// push sends some more of t, and pull receives some more of it, but not beyond
	// t.limit(). Each reports whether anything moved.
	push(t *transfer) (bool, error)
	pull(t *transfer) (bool, error)
	// arm returns what to poll until t can make progress. A change from before arm may not
	// be signalled, so the caller retries t before it sleeps, and calls disarm afterwards.
	arm(t *transfer) unix.PollFd
	disarm(signalled bool)
	close() error
}

var errHungUp = errors.New("the connection was closed")

// transfer is one message on its way out or in. Both ends know its length.
type transfer struct {
	peer      int
	sending   bool
	signature signature
	data      []byte
	// With combine, data becomes operand combined with what arrives.
	combine reduce.Func
	operand []byte
	// behind is a send of the same bytes, which this receive must not overtake.
	behind *transfer
	// after is the message before this one, with the same peer and direction.
	after *transfer

	done     int // bytes of data
	finished bool
}

// due reports whether it is t's turn on its link.
func (t *transfer) due() bool { return !t.finished && (t.after == nil || t.after.finished) }

func (t *transfer) limit() int {
	if t.behind != nil {
		return t.behind.done
	}
	return len(t.data)
}

// accept takes the next bytes of an incoming message.
func (t *transfer) accept(arrived []byte) {
	end := t.done + len(arrived)
	if t.combine != nil {
		t.combine(t.data[t.done:end], t.operand[t.done:end], arrived)
	} else {
		copy(t.data[t.done:end], arrived)
	}
	t.done = end
}

// signature precedes every message and identifies its call, so that ranks that make
// different calls get an error instead of each other's bytes. Its layout is count (8),
// sequence (4), root (4), kind, type and op (1 each), and padding.
type signature [24]byte

// sign builds the signature of a call. sequence counts the communicator's collectives.
func sign(call *collective.Call, sequence uint32) (s signature) {
	binary.LittleEndian.PutUint64(s[0:], uint64(call.Count))
	binary.LittleEndian.PutUint32(s[8:], sequence)
	if call.Kind.Rooted() {
		binary.LittleEndian.PutUint32(s[12:], uint32(call.Root))
	}
	s[16] = byte(call.Kind)
	s[17] = byte(call.Type)
	if call.Kind.Reduces() {
		s[18] = byte(call.Op)
	}
	return s
}

func (s signature) String() string {
	kind, dtype := collective.Kind(s[16]), device.DType(s[17])
	if dtype > device.BFloat16 {
		return "something unreadable"
	}
	text := fmt.Sprintf("%v of %d %v", kind, binary.LittleEndian.Uint64(s[0:]), dtype)
	if kind.Reduces() {
		text += fmt.Sprintf(" with %v", collective.Op(s[18]))
	}
	if kind.Rooted() {
		text += fmt.Sprintf(", root %d", binary.LittleEndian.Uint32(s[12:]))
	}
	if kind != collective.SendRecv {
		text += fmt.Sprintf(" (call %d)", binary.LittleEndian.Uint32(s[8:]))
	}
	return text
}

// mismatch is the error of a message that came with this unexpected signature.
type mismatch signature

func (m mismatch) Error() string { return signature(m).String() }
